"""Handle orders until stopped, and miss none when a node fails."""

from pika.adapters.blocking_connection import BlockingChannel
from pika.spec import Basic, BasicProperties

from broker import ORDERS, keep_running


def handle(channel: BlockingChannel, order: Basic.Deliver, _: BasicProperties, body: bytes) -> None:
    # The work comes before the ack, so after a failure an order may come twice.
    print("handled", body.decode(), flush=True)
    assert order.delivery_tag is not None
    channel.basic_ack(order.delivery_tag)


def consume(channel: BlockingChannel) -> None:
    channel.basic_qos(prefetch_count=100)
    channel.basic_consume(ORDERS, handle)
    channel.start_consuming()


if __name__ == "__main__":
    keep_running(consume)
