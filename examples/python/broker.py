"""What the Python examples share: finding a node, and the orders queue."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NoReturn, TypeVar

import pika
from pika.adapters.thread_safe_connection import Channel
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError

ORDERS = "orders"
FAILURES = (AMQPError, AMQPConnectorException, OSError)

Event = TypeVar("Event")


def connect() -> pika.Connection:
    """Connect to the first node in AMQP_URLS that answers."""
    *others, last = os.environ.get("AMQP_URLS", "amqp://localhost").split(",")
    for url in others:
        with suppress(*FAILURES):
            return pika.Connection(pika.URLParameters(url))
    return pika.Connection(pika.URLParameters(last))


def keep_running(work: Callable[[Channel], None]) -> NoReturn:
    """Call work with a channel that has declared ORDERS, and again whenever it ends."""
    while True:
        try:
            with connect() as connection:
                channel = connection.channel()
                # Warren replicates every queue. The type makes RabbitMQ do so too.
                channel.queue_declare(ORDERS, durable=True, arguments={"x-queue-type": "quorum"})
                work(channel)
        except FAILURES as error:
            print(f"reconnecting: {error!r}", file=sys.stderr)
        time.sleep(1)


def take(channel: Channel, events: SimpleQueue[Event]) -> Event:
    """Wait for what one of the channel's callbacks has put, unless the channel closes first."""
    while channel.is_open:
        with suppress(Empty):
            return events.get(timeout=0.1)
    raise ConnectionError("the channel is closed")
