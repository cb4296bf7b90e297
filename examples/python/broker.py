"""What the Python examples share: finding a node, and the orders queue."""

import os
import sys
import time
from collections.abc import Callable
from typing import NoReturn

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError

ORDERS = "orders"


def connect() -> pika.BlockingConnection:
    """Connect to the first node in AMQP_URLS that answers."""
    urls = os.environ.get("AMQP_URLS", "amqp://localhost").split(",")
    return pika.BlockingConnection([pika.URLParameters(url) for url in urls])


def keep_running(work: Callable[[BlockingChannel], None]) -> NoReturn:
    """Call work with a channel that has declared ORDERS, and again whenever it ends."""
    while True:
        try:
            with connect() as connection:
                channel = connection.channel()
                # Warren replicates every queue. The type makes RabbitMQ do so too.
                channel.queue_declare(ORDERS, durable=True, arguments={"x-queue-type": "quorum"})
                work(channel)
        except (AMQPError, AMQPConnectorException, OSError) as error:
            print(f"reconnecting: {error!r}", file=sys.stderr)
        time.sleep(1)
