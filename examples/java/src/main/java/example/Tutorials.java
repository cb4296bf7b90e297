package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.BuiltinExchangeType;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.Delivery;
import java.io.IOException;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** The six classic messaging patterns. */
public final class Tutorials {
  private final Channel channel;

  private Tutorials(Channel channel) {
    this.channel = channel;
  }

  /** Runs each pattern once. */
  public static void main(String[] args) throws Exception {
    try (Connection connection = Broker.connect()) {
      Tutorials tutorials = new Tutorials(connection.createChannel());
      tutorials.helloWorld();
      tutorials.workQueue();
      tutorials.publishSubscribe();
      tutorials.routing();
      tutorials.topics();
      tutorials.rpc();
    }
  }

  /** The default exchange routes to the queue that the key names. */
  private void helloWorld() throws Exception {
    channel.queueDeclare("hello", true, false, false, null);
    send("", "hello", "Hello, world");
    new Inbox("hello").show("hello", 1);
  }

  /** Consumers of one queue take turns. */
  private void workQueue() throws Exception {
    channel.queueDeclare("tasks", true, false, false, null);
    Inbox first = new Inbox("tasks");
    Inbox second = new Inbox("tasks");
    for (int task = 1; task <= 4; task++) {
      send("", "tasks", "task " + task);
    }
    first.show("first worker", 2);
    second.show("second worker", 2);
  }

  /** A fanout exchange gives every queue a copy. */
  private void publishSubscribe() throws Exception {
    channel.exchangeDeclare("news", BuiltinExchangeType.FANOUT, true);
    Inbox first = subscribe("news", "");
    Inbox second = subscribe("news", "");
    send("news", "", "extra");
    first.show("first reader", 1);
    second.show("second reader", 1);
  }

  /** A direct exchange matches the whole key. */
  private void routing() throws Exception {
    channel.exchangeDeclare("logs", BuiltinExchangeType.DIRECT, true);
    Inbox pager = subscribe("logs", "error");
    send("logs", "info", "started");
    send("logs", "error", "disk full");
    pager.show("pager", 1);
  }

  /** In a topic binding, * stands for one word and # for any number. */
  private void topics() throws Exception {
    channel.exchangeDeclare("sensors", BuiltinExchangeType.TOPIC, true);
    final Inbox heat = subscribe("sensors", "*.heat");
    final Inbox cellar = subscribe("sensors", "cellar.#");
    send("sensors", "cellar.door.north", "open");
    send("sensors", "attic.heat", "31 C");
    heat.show("heat", 1);
    cellar.show("cellar", 1);
  }

  /** A request names the queue for its reply, and an ID that the reply repeats. */
  private void rpc() throws Exception {
    channel.queueDeclare("squares", true, false, false, null);
    String replyQueue = channel.queueDeclare().getQueue();
    var asking = new BasicProperties.Builder().replyTo(replyQueue).correlationId("square of 7");
    channel.basicPublish("", "squares", asking.build(), "7".getBytes(UTF_8));

    Delivery request = new Inbox("squares").take();
    int number = Integer.parseInt(text(request));
    BasicProperties asked = request.getProperties();
    var answering = new BasicProperties.Builder().correlationId(asked.getCorrelationId());
    byte[] square = Integer.toString(number * number).getBytes(UTF_8);
    channel.basicPublish("", asked.getReplyTo(), answering.build(), square);

    Delivery reply = new Inbox(replyQueue).take();
    System.out.println(reply.getProperties().getCorrelationId() + ": " + text(reply));
  }

  /** Binds a queue that the broker names, and deletes with the connection. */
  private Inbox subscribe(String exchange, String key) throws IOException {
    String queue = channel.queueDeclare().getQueue();
    channel.queueBind(queue, exchange, key);
    return new Inbox(queue);
  }

  private void send(String exchange, String key, String body) throws IOException {
    channel.basicPublish(exchange, key, null, body.getBytes(UTF_8));
  }

  private static String text(Delivery message) {
    return new String(message.getBody(), UTF_8);
  }

  /** A consumer whose messages are taken one by one. */
  private final class Inbox {
    private final BlockingQueue<Delivery> arrived = new LinkedBlockingQueue<>();

    Inbox(String queue) throws IOException {
      channel.basicConsume(queue, false, (tag, message) -> arrived.add(message), tag -> {});
    }

    Delivery take() throws Exception {
      Delivery message = arrived.take();
      channel.basicAck(message.getEnvelope().getDeliveryTag(), false);
      return message;
    }

    void show(String receiver, int count) throws Exception {
      for (int i = 0; i < count; i++) {
        System.out.println(receiver + ": " + text(take()));
      }
    }
  }
}
