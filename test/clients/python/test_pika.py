"""What pika does beyond the tutorials, which are in the examples."""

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
