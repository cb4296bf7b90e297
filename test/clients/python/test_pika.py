"""pika's BlockingConnection, which most applications use. The examples cover Connection."""

import datetime
import decimal
import os
import unittest

import pika
from pika.exceptions import ChannelClosedByBroker, NackError, UnroutableError


class PikaTest(unittest.TestCase):
    def setUp(self):
        parameters = pika.URLParameters(os.environ["AMQP_URL"])
        self.channel = self.enterContext(pika.BlockingConnection(parameters)).channel()
        self.channel.confirm_delivery()

    def declare(self, **arguments):
        return self.channel.queue_declare("", exclusive=True, arguments=arguments).method.queue

    def take(self, queue):
        _, properties, body = next(self.channel.consume(queue, auto_ack=True))
        self.channel.cancel()
        return properties, body

    def test_work_queue(self):
        queue, done = self.declare(), []

        def work(channel, task, _, body):
            done.append(body)
            channel.basic_ack(task.delivery_tag)
            if body == b"last":
                channel.stop_consuming()

        for body in b"first", b"last":
            self.channel.basic_publish("", queue, body)
        self.channel.basic_qos(prefetch_count=1)
        self.channel.basic_consume(queue, work)
        self.channel.start_consuming()
        self.assertEqual(done, [b"first", b"last"])

    def test_exchanges(self):
        for kind, binding, first in (
            ("fanout", "", b"a"),
            ("direct", "b", b"b"),
            ("topic", "*.c", b"b.c"),
        ):
            with self.subTest(kind):
                queue = self.declare()
                self.channel.exchange_declare(kind, kind)
                self.channel.queue_bind(queue, kind, binding)
                for key in "a", "b", "b.c":
                    self.channel.basic_publish(kind, key, key)
                self.assertEqual(self.take(queue)[1], first)

    def test_rpc(self):
        server, client = self.declare(), self.declare()
        self.channel.basic_publish("", server, b"ping", pika.BasicProperties(reply_to=client))
        self.channel.basic_publish("", self.take(server)[0].reply_to, b"pong")
        self.assertEqual(self.take(client)[1], b"pong")

    def test_confirmed_message_keeps_its_body_and_headers(self):
        queue, body = self.declare(), os.urandom(300_000)
        headers = {
            "text": "wörld",
            "bytes": b"\x00\xff",
            "long": 1 << 40,
            "negative": -1,
            "decimal": decimal.Decimal("1.5"),
            "time": datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC),
            "nested": {"list": [True, None, "x"]},
        }
        self.channel.basic_publish("", queue, body, pika.BasicProperties(headers=headers))
        _, properties, got = self.channel.basic_get(queue, auto_ack=True)
        self.assertEqual(properties.headers, headers)
        self.assertEqual(got, body)

    def test_unroutable_message_is_returned(self):
        with self.assertRaises(UnroutableError):
            self.channel.basic_publish("", "nowhere", b"", mandatory=True)

    def test_full_queue_nacks(self):
        queue = self.declare(**{"x-max-length": 1, "x-overflow": "reject-publish"})
        self.channel.basic_publish("", queue, b"fits")
        with self.assertRaises(NackError):
            self.channel.basic_publish("", queue, b"does not")

    def test_missing_exchange_closes_the_channel(self):
        with self.assertRaises(ChannelClosedByBroker) as caught:
            self.channel.basic_publish("missing", "", b"")
        self.assertEqual(caught.exception.reply_code, 404)

    def test_deleting_the_queue_ends_its_consumer(self):
        queue = self.declare()
        self.channel.basic_publish("", queue, b"only")
        bodies = []
        for _, _, body in self.channel.consume(queue, auto_ack=True):
            bodies.append(body)
            self.channel.connection.channel().queue_delete(queue)
        self.assertEqual(bodies, [b"only"])
