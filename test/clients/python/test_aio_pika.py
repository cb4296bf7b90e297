"""The tutorials and confirms, with aio-pika."""

import asyncio
import os
import unittest

import aio_pika
from aio_pika import Message
from aio_pika.exceptions import DeliveryError, PublishError
from aio_pika.patterns import JsonRPC


async def subscribe(queue, **options):
    inbox = asyncio.Queue()
    await queue.consume(inbox.put, **options)
    return inbox


async def bodies(inbox, count):
    return [(await inbox.get()).body.decode() for _ in range(count)]


class AioPikaTest(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.connection = await aio_pika.connect_robust(os.environ["AMQP_URL"])
        self.addAsyncCleanup(self.connection.close)
        self.channel = await self.connection.channel(on_return_raises=True)

    async def send(self, queue, *texts):
        for text in texts:
            await self.channel.default_exchange.publish(Message(text.encode()), queue)

    async def test_hello_world(self):
        queue = await self.channel.declare_queue("hello", auto_delete=True)
        await self.send("hello", "Hello, world")
        async with queue.iterator() as messages, (await anext(messages)).process() as message:
            self.assertEqual(message.body, b"Hello, world")

    async def test_work_queue(self):
        await self.channel.set_qos(prefetch_count=1)
        queue = await self.channel.declare_queue("tasks", durable=True)
        slow, quick = await subscribe(queue), await subscribe(queue)
        await self.send("tasks", "1", "2", "3", "4")
        self.assertEqual(await bodies(slow, 1), ["1"])
        for want in b"2", b"3", b"4":
            message = await quick.get()
            self.assertEqual(message.body, want)
            await message.ack()

    async def test_exchanges(self):
        for kind, binding, routed in [
            ("fanout", "", ["a.b", "b.a", "a"]),
            ("direct", "a", ["a"]),
            ("topic", "a.#", ["a.b", "a"]),
        ]:
            with self.subTest(kind):
                exchange = await self.channel.declare_exchange(kind, kind)
                queue = await self.channel.declare_queue(exclusive=True)
                await queue.bind(exchange, binding)
                for key in "a.b", "b.a", "a":
                    await exchange.publish(Message(key.encode()), key, mandatory=False)
                inbox = await subscribe(queue, no_ack=True)
                self.assertEqual(await bodies(inbox, len(routed)), routed)

    async def test_rpc(self):
        async def square(*, n):
            return n * n

        rpc = await JsonRPC.create(await self.connection.channel())
        await rpc.register("square", square, auto_delete=True)
        self.assertEqual(await rpc.proxy.square(n=7), 49)
        await rpc.close()

    async def test_confirms(self):
        limit = {"x-max-length": 200, "x-overflow": "reject-publish"}
        queue = await self.channel.declare_queue(exclusive=True, arguments=limit)
        await asyncio.gather(*(self.send(queue.name, "fits") for _ in range(200)))
        with self.assertRaises(DeliveryError):
            await self.send(queue.name, "does not")
        with self.assertRaises(PublishError):
            await self.send("nowhere", "returned")
