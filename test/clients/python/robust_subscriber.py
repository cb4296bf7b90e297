"""Holds all that is exclusive on a robust connection, and prints what arrives."""

import asyncio
import os

import aio_pika


async def main():
    # aio-pika takes one address, which is the first node's.
    url = os.environ["AMQP_URLS"].split(",")[0]
    connection = await aio_pika.connect_robust(url, reconnect_interval=0.2)
    channel = await connection.channel()
    events = await channel.declare_exchange("events", "fanout", auto_delete=True)
    queues = {
        "unnamed": await channel.declare_queue(exclusive=True),
        "named": await channel.declare_queue("named", exclusive=True),
        "sole": await channel.get_queue("sole"),
    }
    for label, queue in queues.items():

        async def show(event, label=label):
            print(label, event.body.decode())

        await queue.bind(events)
        await queue.consume(show, no_ack=True, exclusive=label == "sole")
    await asyncio.Future()


asyncio.run(main())
