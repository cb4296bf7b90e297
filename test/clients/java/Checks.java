import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.AuthenticationFailureException;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.GetResponse;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.ShutdownSignalException;
import java.io.IOException;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** What the tutorials teach, written for the API that every version since 3.6 has. */
final class Checks {
  private final Channel channel;

  private Checks(Channel channel) {
    this.channel = channel;
  }

  /** Takes "tutorials", or "store QUEUE" and then "fetch QUEUE" around a restart. */
  public static void main(String[] args) {
    try {
      Connection connection = factory().newConnection();
      Checks checks = new Checks(connection.createChannel());
      switch (args[0]) {
        case "store" -> checks.store(args[1]);
        case "fetch" -> checks.fetch(args[1]);
        default -> checks.tutorials();
      }
      connection.close();
      System.exit(0);
    } catch (Exception | AssertionError e) {
      e.printStackTrace();
      System.exit(1);
    }
  }

  private void tutorials() throws Exception {
    helloWorld();
    pull();
    roundRobin();
    fairDispatch();
    killedWorker();
    nack();
    routing("fanout", List.of("ignored"), List.of("a", "b"), "a", "b");
    routing("direct", List.of("warn", "error"), List.of("warn", "info", "error"), "warn", "error");
    routing("topic", List.of("*.b", "c.#"), List.of("a.b", "a.b.c", "c.b", "c"), "a.b", "c.b", "c");
    rpc();
    virtualHosts();
    logins();
  }

  private void helloWorld() throws Exception {
    channel.queueDeclare("hello", false, false, false, null);
    send("hello", "Hello, wörld");
    expect("Hello, wörld", new Inbox(channel, "hello", true).take().body());
  }

  private void pull() throws Exception {
    String queue = channel.queueDeclare().getQueue();
    expect(null, channel.basicGet(queue, false));
    send(queue, "1", "2");
    GetResponse first = channel.basicGet(queue, false);
    expect("1", new String(first.getBody(), UTF_8));
    expect(1, first.getMessageCount());
    channel.basicAck(first.getEnvelope().getDeliveryTag(), false);
    expect(List.of("2"), drain(queue));
  }

  private void roundRobin() throws Exception {
    channel.queueDeclare("turns", false, false, false, null);
    Inbox first = new Inbox(factory().newConnection().createChannel(), "turns", true);
    Inbox second = new Inbox(factory().newConnection().createChannel(), "turns", true);
    send("turns", "1", "2", "3", "4", "5", "6");
    expect(List.of("1", "3", "5"), first.bodies(3));
    expect(List.of("2", "4", "6"), second.bodies(3));
  }

  private void fairDispatch() throws Exception {
    channel.queueDeclare("fair", true, false, false, null);
    Inbox slow = worker(factory(), "fair");
    Inbox quick = worker(factory(), "fair");
    send("fair", "1", "2", "3", "4", "5");
    expect("1", slow.take().body());
    for (String task : List.of("2", "3", "4", "5")) {
      Message message = quick.take();
      expect(task, message.body());
      quick.getChannel().basicAck(message.tag(), false);
    }
  }

  private void killedWorker() throws Exception {
    channel.queueDeclare("fragile", true, false, false, null);
    List<Socket> sockets = new ArrayList<>();
    ConnectionFactory doomed = factory();
    doomed.setSocketConfigurator(sockets::add);
    send("fragile", "task");
    expect(false, worker(doomed, "fragile").take().envelope().isRedeliver());

    Inbox survivor = worker(factory(), "fragile");
    sockets.get(0).close();
    Message again = survivor.take();
    expect("task", again.body());
    expect(true, again.envelope().isRedeliver());
  }

  private void nack() throws Exception {
    channel.queueDeclare("picky", true, false, false, null);
    send("picky", "1", "2");
    Inbox inbox = worker(factory(), "picky");
    inbox.getChannel().basicNack(inbox.take().tag(), false, true);
    Message again = inbox.take();
    expect("1", again.body());
    expect(true, again.envelope().isRedeliver());
    inbox.getChannel().basicNack(again.tag(), false, false);
    expect("2", inbox.take().body());
  }

  /** Publishes each key as its own body, to two queues with the same bindings. */
  private void routing(String type, List<String> bindings, List<String> keys, String... routed)
      throws Exception {
    channel.exchangeDeclare(type, type);
    List<String> queues =
        List.of(channel.queueDeclare().getQueue(), channel.queueDeclare().getQueue());
    for (String queue : queues) {
      for (String binding : bindings) {
        channel.queueBind(queue, type, binding);
      }
    }
    for (String key : keys) {
      channel.basicPublish(type, key, null, key.getBytes(UTF_8));
    }
    for (String queue : queues) {
      expect(List.of(routed), drain(queue));
    }
  }

  private void rpc() throws Exception {
    channel.queueDeclare("rpc", false, false, false, null);
    Inbox server = worker(factory(), "rpc");
    String replyTo = channel.queueDeclare().getQueue();
    var asking = new BasicProperties.Builder().correlationId("id").replyTo(replyTo);
    channel.basicPublish("", "rpc", asking.build(), "ping".getBytes(UTF_8));

    BasicProperties asked = server.take().properties();
    var answering = new BasicProperties.Builder().correlationId(asked.getCorrelationId());
    server.getChannel().basicPublish("", asked.getReplyTo(), answering.build(), new byte[] {'!'});

    Message reply = new Inbox(channel, replyTo, true).take();
    expect("id", reply.properties().getCorrelationId());
    expect("!", reply.body());
  }

  private void virtualHosts() throws Exception {
    ConnectionFactory other = factory();
    other.setVirtualHost(System.getenv("OTHER_VHOST"));
    Checks there = new Checks(other.newConnection().createChannel());
    for (Checks side : List.of(this, there)) {
      side.channel.queueDeclare("same name", true, false, false, null);
    }
    there.send("same name", "there");
    expect(List.of("there"), there.drain("same name"));
    expect(List.of(), drain("same name"));
    expect(AMQP.NOT_FOUND, closeCode(() -> there.channel.queueDeclarePassive("hello")));
  }

  private static void logins() throws Exception {
    ConnectionFactory factory = factory();
    factory.setVirtualHost("/");
    expect(AMQP.NOT_ALLOWED, closeCode(factory::newConnection));
    factory.setPassword("wrong");
    expect(AuthenticationFailureException.class, failure(factory::newConnection).getClass());
  }

  private void store(String queue) throws Exception {
    channel.queueDeclare(queue, true, false, false, null);
    channel.confirmSelect();
    send(queue, "1", "2", "3");
    channel.waitForConfirmsOrDie();
  }

  private void fetch(String queue) throws Exception {
    expect(List.of("1", "2", "3"), drain(queue));
  }

  private static ConnectionFactory factory() throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setUri(System.getenv("AMQP_URL"));
    factory.setAutomaticRecoveryEnabled(false);
    return factory;
  }

  private static Inbox worker(ConnectionFactory factory, String queue) throws Exception {
    Channel own = factory.newConnection().createChannel();
    own.basicQos(1);
    return new Inbox(own, queue, false);
  }

  private void send(String queue, String... bodies) throws IOException {
    for (String body : bodies) {
      channel.basicPublish(
          "", queue, MessageProperties.PERSISTENT_TEXT_PLAIN, body.getBytes(UTF_8));
    }
  }

  private List<String> drain(String queue) throws IOException {
    List<String> bodies = new ArrayList<>();
    for (GetResponse got; (got = channel.basicGet(queue, true)) != null; ) {
      bodies.add(new String(got.getBody(), UTF_8));
    }
    return bodies;
  }

  private static int closeCode(Callable<?> action) {
    Object reason = ((ShutdownSignalException) failure(action).getCause()).getReason();
    return reason instanceof AMQP.Channel.Close close
        ? close.getReplyCode()
        : ((AMQP.Connection.Close) reason).getReplyCode();
  }

  private static Exception failure(Callable<?> action) {
    try {
      action.call();
    } catch (Exception e) {
      return e;
    }
    throw new AssertionError("the broker did not refuse");
  }

  private static void expect(Object want, Object got) {
    if (!Objects.equals(want, got)) {
      throw new AssertionError("got " + got + ", want " + want);
    }
  }

  private record Message(Envelope envelope, BasicProperties properties, String body) {
    long tag() {
      return envelope.getDeliveryTag();
    }
  }

  private static final class Inbox extends DefaultConsumer {
    private final BlockingQueue<Message> arrived = new LinkedBlockingQueue<>();

    Inbox(Channel channel, String queue, boolean autoAck) throws IOException {
      super(channel);
      channel.basicConsume(queue, autoAck, this);
    }

    @Override
    public void handleDelivery(String tag, Envelope envelope, BasicProperties props, byte[] body) {
      arrived.add(new Message(envelope, props, new String(body, UTF_8)));
    }

    Message take() throws InterruptedException {
      return Objects.requireNonNull(arrived.poll(45, TimeUnit.SECONDS), "no message came");
    }

    List<String> bodies(int count) throws InterruptedException {
      List<String> bodies = new ArrayList<>();
      while (bodies.size() < count) {
        bodies.add(take().body());
      }
      return bodies;
    }
  }
}
