"""Handle orders until stopped, and miss none when a node fails."""

from queue import SimpleQueue

from pika.adapters.thread_safe_connection import Channel
from pika.spec import Basic, BasicProperties

from broker import ORDERS, keep_running, take


def handle(channel: Channel, order: Basic.Deliver, _: BasicProperties, body: bytes) -> None:
    # The work comes before the ack, so after a failure an order may come twice.
    print("handled", body.decode(), flush=True)
    assert order.delivery_tag is not None
    channel.basic_ack(order.delivery_tag)


def consume(channel: Channel) -> None:
    cancels: SimpleQueue[object] = SimpleQueue()
    channel.add_on_cancel_callback(cancels.put)
    channel.basic_qos(prefetch_count=100)
    channel.basic_consume(ORDERS, handle)
    take(channel, cancels)


if __name__ == "__main__":
    keep_running(consume)
