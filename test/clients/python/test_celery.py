"""Celery's features, against a worker of celery_app that is running."""

import tempfile
import time
import unittest

from celery_app import add, app, die_once, fail, succeed_on_third_try

PATIENCE = 45
ONE_REPLY = {"timeout": PATIENCE, "limit": 1}


class TaskTest(unittest.TestCase):
    def test_results(self):
        results = [add.delay(n, n) for n in range(20)]
        self.assertEqual([result.get(PATIENCE) for result in results], list(range(0, 40, 2)))

    def test_failure(self):
        with self.assertRaisesRegex(ValueError, "on purpose"):
            fail.delay().get(PATIENCE)

    def test_retries(self):
        self.assertEqual(succeed_on_third_try.delay().get(PATIENCE), 2)

    def test_late_ack_outlives_the_process(self):
        marker = self.enterContext(tempfile.TemporaryDirectory()) + "/died"
        self.assertEqual(die_once.delay(marker).get(PATIENCE), "survived")

    def test_countdown(self):
        start = time.monotonic()
        self.assertEqual(add.apply_async((1, 2), countdown=2).get(PATIENCE), 3)
        # Delays in the broker are rounded down to whole seconds.
        self.assertGreater(time.monotonic() - start, 1)


class PrefetchTest(unittest.TestCase):
    def test_more_waiting_tasks_than_the_prefetch(self):
        for _ in range(20):
            add.apply_async((0, 0), countdown=3600)
        self.assertEqual(add.delay(2, 3).get(PATIENCE), 5)


def active_queues():
    queues = app.control.inspect(**ONE_REPLY).active_queues()["worker@test"]
    return [queue["name"] for queue in queues]


class RemoteControlTest(unittest.TestCase):
    def test_ping(self):
        self.assertEqual(app.control.ping(**ONE_REPLY), [{"worker@test": {"ok": "pong"}}])

    def test_inspect(self):
        self.assertIn("celery", active_queues())

    def test_add_consumer(self):
        app.control.add_consumer("extra", exchange="extra", reply=True, **ONE_REPLY)
        # The worker replies first and declares afterwards.
        while "extra" not in active_queues():
            time.sleep(0.05)
        result = add.apply_async((3, 4), exchange="extra", routing_key="extra")
        self.assertEqual(result.get(PATIENCE), 7)
