"""The six classic messaging patterns."""

from queue import SimpleQueue

from pika.adapters.thread_safe_connection import Channel
from pika.spec import Basic, BasicProperties

from broker import connect, take


class Inbox:
    """A consumer whose messages are taken one by one."""

    def __init__(self, channel: Channel, queue: str) -> None:
        self.channel = channel
        self.arrived: SimpleQueue[tuple[Basic.Deliver, BasicProperties, bytes]] = SimpleQueue()
        channel.basic_consume(queue, lambda _, *message: self.arrived.put(message))

    def take(self) -> tuple[BasicProperties, str]:
        delivery, properties, body = take(self.channel, self.arrived)
        assert delivery.delivery_tag is not None
        self.channel.basic_ack(delivery.delivery_tag)
        return properties, body.decode()

    def show(self, receiver: str, count: int = 1) -> None:
        for _ in range(count):
            print(f"{receiver}: {self.take()[1]}")


def private_queue(channel: Channel) -> str:
    """Declare a queue that the broker names, and deletes with the connection."""
    return str(channel.queue_declare("", exclusive=True).method.queue)


def subscribe(channel: Channel, exchange: str, key: str = "") -> Inbox:
    queue = private_queue(channel)
    channel.queue_bind(queue, exchange, key)
    return Inbox(channel, queue)


def hello_world(channel: Channel) -> None:
    """The default exchange routes to the queue that the key names."""
    channel.queue_declare("hello", durable=True)
    channel.basic_publish("", "hello", b"Hello, world")
    Inbox(channel, "hello").show("hello")


def work_queue(channel: Channel) -> None:
    """Consumers of one queue take turns."""
    channel.queue_declare("tasks", durable=True)
    first, second = Inbox(channel, "tasks"), Inbox(channel, "tasks")
    for task in range(1, 5):
        channel.basic_publish("", "tasks", f"task {task}".encode())
    first.show("first worker", 2)
    second.show("second worker", 2)


def publish_subscribe(channel: Channel) -> None:
    """A fanout exchange gives every queue a copy."""
    channel.exchange_declare("news", "fanout", durable=True)
    first, second = subscribe(channel, "news"), subscribe(channel, "news")
    channel.basic_publish("news", "", b"extra")
    first.show("first reader")
    second.show("second reader")


def routing(channel: Channel) -> None:
    """A direct exchange matches the whole key."""
    channel.exchange_declare("logs", "direct", durable=True)
    pager = subscribe(channel, "logs", "error")
    channel.basic_publish("logs", "info", b"started")
    channel.basic_publish("logs", "error", b"disk full")
    pager.show("pager")


def topics(channel: Channel) -> None:
    """In a topic binding, * stands for one word and # for any number."""
    channel.exchange_declare("sensors", "topic", durable=True)
    heat = subscribe(channel, "sensors", "*.heat")
    cellar = subscribe(channel, "sensors", "cellar.#")
    channel.basic_publish("sensors", "cellar.door.north", b"open")
    channel.basic_publish("sensors", "attic.heat", b"31 C")
    heat.show("heat")
    cellar.show("cellar")


def rpc(channel: Channel) -> None:
    """A request names the queue for its reply, and an ID that the reply repeats."""
    channel.queue_declare("squares", durable=True)
    reply_queue = private_queue(channel)
    asking = BasicProperties(reply_to=reply_queue, correlation_id="square of 7")
    channel.basic_publish("", "squares", b"7", asking)

    request, number = Inbox(channel, "squares").take()
    answering = BasicProperties(correlation_id=request.correlation_id)
    channel.basic_publish("", str(request.reply_to), str(int(number) ** 2).encode(), answering)

    reply, square = Inbox(channel, reply_queue).take()
    print(f"{reply.correlation_id!s}: {square}")


if __name__ == "__main__":
    with connect() as connection:
        for pattern in (hello_world, work_queue, publish_subscribe, routing, topics, rpc):
            pattern(connection.channel())
