// The tutorials and confirm channels, with the package that AMQPLIB names.
import assert from "node:assert/strict";
import { EventEmitter, on, once } from "node:events";
import { afterEach, beforeEach, test } from "node:test";

const amqp = await import(process.env.AMQPLIB);

let connection;
let channel;

beforeEach(async () => {
  connection = await amqp.connect(process.env.AMQP_URL);
  channel = await connection.createConfirmChannel();
});

afterEach(() => connection.close());

async function privateQueue(options) {
  return (await channel.assertQueue("", { exclusive: true, ...options })).queue;
}

// Starts a consumer, and returns a function that takes its next message.
async function consume(queue, options) {
  const arrivals = new EventEmitter();
  const messages = on(arrivals, "message");
  await channel.consume(queue, (message) => arrivals.emit("message", message), options);
  return async () => (await messages.next()).value[0];
}

function send(queue, ...texts) {
  for (const text of texts) {
    channel.sendToQueue(queue, Buffer.from(text), { persistent: true });
  }
  return channel.waitForConfirms();
}

test("hello world", async () => {
  await channel.assertQueue("hello", { durable: false });
  await send("hello", "Hello, world");
  const take = await consume("hello", { noAck: true });
  assert.equal(`${(await take()).content}`, "Hello, world");
});

test("a work queue gives more to the quick worker", async () => {
  await channel.assertQueue("tasks");
  await channel.prefetch(1);
  const [slow, quick] = [await consume("tasks"), await consume("tasks")];
  await send("tasks", "1", "2", "3", "4");
  assert.equal(`${(await slow()).content}`, "1");
  for (const want of ["2", "3", "4"]) {
    const task = await quick();
    assert.equal(`${task.content}`, want);
    channel.ack(task);
  }
});

for (const [type, binding, routed] of [
  ["fanout", "", ["a.b", "b.a", "a"]],
  ["direct", "a", ["a"]],
  ["topic", "a.#", ["a.b", "a"]],
]) {
  test(`a ${type} exchange`, async () => {
    await channel.assertExchange(type, type, { durable: false });
    const queue = await privateQueue();
    await channel.bindQueue(queue, type, binding);
    for (const key of ["a.b", "b.a", "a"]) {
      channel.publish(type, key, Buffer.alloc(0));
    }
    const take = await consume(queue, { noAck: true });
    for (const key of routed) {
      assert.equal((await take()).fields.routingKey, key);
    }
  });
}

for (const [name, replyQueue] of [
  ["a reply queue", privateQueue],
  ["direct reply-to", () => "amq.rabbitmq.reply-to"],
]) {
  test(`RPC through ${name}`, async () => {
    const [server, replyTo] = [await privateQueue(), await replyQueue()];
    const takeRequest = await consume(server, { noAck: true });
    const takeReply = await consume(replyTo, { noAck: true });
    channel.sendToQueue(server, Buffer.from("ping"), { replyTo, correlationId: "id" });

    const asked = (await takeRequest()).properties;
    channel.sendToQueue(asked.replyTo, Buffer.from("pong"), { correlationId: asked.correlationId });

    const reply = await takeReply();
    assert.deepEqual([reply.properties.correlationId, `${reply.content}`], ["id", "pong"]);
  });
}

test("a body of many frames arrives whole", async () => {
  const [queue, body] = [await privateQueue(), "0123456789".repeat(30_000)];
  await send(queue, body);
  assert.equal(`${(await channel.get(queue)).content}`, body);
});

test("a confirm channel acks what fits and nacks the rest", async () => {
  const queue = await privateQueue({
    maxLength: 500,
    arguments: { "x-overflow": "reject-publish" },
  });
  await send(queue, ...Array(500).fill("fits"));
  await assert.rejects(send(queue, "does not"), /nacked/);
  assert.equal((await channel.checkQueue(queue)).messageCount, 500);
});

test("an unroutable message is returned", async () => {
  channel.sendToQueue("nowhere", Buffer.alloc(0), { mandatory: true });
  const [message] = await once(channel, "return");
  assert.equal(message.fields.replyText, "NO_ROUTE");
});
