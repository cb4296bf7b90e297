"""Send numbered orders until stopped, and lose none when a node fails."""

import pika
from pika.adapters.blocking_connection import BlockingChannel

from broker import ORDERS, keep_running

PERSISTENT = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)


class Publisher:
    def __init__(self) -> None:
        # Moves on only after a confirm, so an order in doubt is sent again.
        self.order = 1

    def publish(self, channel: BlockingChannel) -> None:
        channel.confirm_delivery()  # From here on, basic_publish waits for the confirm.
        while True:
            channel.basic_publish("", ORDERS, str(self.order).encode(), PERSISTENT, mandatory=True)
            print("confirmed up to", self.order, flush=True)
            self.order += 1


if __name__ == "__main__":
    keep_running(Publisher().publish)
