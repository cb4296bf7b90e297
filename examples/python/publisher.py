"""Send numbered orders until stopped, and lose none when a node fails."""

from queue import SimpleQueue

import pika
from pika.adapters.thread_safe_connection import Channel
from pika.spec import Basic

from broker import ORDERS, keep_running, take

PERSISTENT = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)


class Publisher:
    def __init__(self) -> None:
        # Moves on only after a confirm, so an order in doubt is sent again.
        self.order = 1

    def publish(self, channel: Channel) -> None:
        acks: SimpleQueue[bool] = SimpleQueue()
        channel.confirm_delivery(lambda frame: acks.put(isinstance(frame.method, Basic.Ack)))
        while True:
            channel.basic_publish("", ORDERS, str(self.order).encode(), PERSISTENT)
            if not take(channel, acks):
                return
            print("confirmed up to", self.order, flush=True)
            self.order += 1


if __name__ == "__main__":
    keep_running(Publisher().publish)
