package checks;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.springframework.amqp.AmqpIOException;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.DirectExchange;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.transaction.RabbitTransactionManager;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.transaction.support.TransactionTemplate;

/** What a Spring Boot application does with its broker. The arguments name the checks to run. */
@SpringBootApplication
@SuppressWarnings("removal") // The newest Spring deprecates the only names that the oldest has.
class Checks {
  private static final long PATIENCE_MILLIS = 45_000;

  private final ApplicationContext context;
  private final RabbitTemplate template;
  private final AmqpAdmin admin;
  private final Listeners listeners;

  Checks(ApplicationContext context, RabbitTemplate template, AmqpAdmin admin, Listeners heard) {
    this.context = context;
    this.template = template;
    this.admin = admin;
    this.listeners = heard;
  }

  public static void main(String[] args) {
    try (ConfigurableApplicationContext context =
        SpringApplication.run(
            Checks.class,
            "--spring.rabbitmq.publisher-returns=true",
            "--spring.rabbitmq.listener.simple.prefetch=1",
            "--spring.rabbitmq.template.reply-timeout=" + PATIENCE_MILLIS)) {
      for (String check : args) {
        Checks.class.getDeclaredMethod(check).invoke(context.getBean(Checks.class));
        System.out.println("passed " + check);
      }
    } catch (ReflectiveOperationException e) {
      e.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  void template() {
    String queue = declare("template");
    template.convertAndSend(queue, "polled");
    template.convertAndSend(queue, "awaited");
    expect("polled", template.receiveAndConvert(queue, PATIENCE_MILLIS));
    expect("awaited", template.receiveAndConvert(queue, PATIENCE_MILLIS));
    expect(null, template.receiveAndConvert(queue));
  }

  void admin() {
    expect(null, admin.getQueueInfo("missing"));
    expect(2, admin.getQueueInfo("work").getConsumerCount());
    try {
      admin.declareQueue(QueueBuilder.durable("work").ttl(1).build());
      throw new AssertionError("a different declaration was accepted");
    } catch (AmqpIOException e) {
      expect(true, e.getCause().getCause().getMessage().contains("inequivalent arg"));
    }
  }

  void declaredBindings() throws Exception {
    for (String key : List.of("order.new", "order.new.late", "refund.eu.card")) {
      template.convertAndSend("shop", key, key);
    }
    expect("order.new", listeners.next());
    expect("refund.eu.card", listeners.next());
  }

  void queueMadeByApi() throws Exception {
    template.convertAndSend("made-by-api", "found it");
    expect("found it", listeners.next());
  }

  /** With any greater prefetch, a quick task would be stuck behind the slow one. */
  void prefetchOne() throws Exception {
    template.invoke(
        rabbit -> {
          List.of("slow", "1", "2", "3", "4").forEach(task -> rabbit.convertAndSend("work", task));
          return true;
        });
    for (String task : List.of("1", "2", "3", "4")) {
      expect(task, listeners.next());
    }
    listeners.releaseSlowWorker.countDown();
    expect("slow", listeners.next());
  }

  void confirmsAndReturns() throws Exception {
    CorrelationData routed = confirmed("", declare("confirms"), true);
    expect(null, routed.getReturned());
    expect("NO_ROUTE", confirmed("", "nowhere", true).getReturned().getReplyText());
    confirmed("missing", "", false);
  }

  void sendAndReceive() {
    expect("direct!", template.convertSendAndReceive("shout", "direct"));
    RabbitTemplate temporary = new RabbitTemplate(template.getConnectionFactory());
    temporary.setUseTemporaryReplyQueues(true);
    temporary.setReplyTimeout(PATIENCE_MILLIS);
    expect("temporary!", temporary.convertSendAndReceive("shout", "temporary"));
    // Spring falls back to temporary queues in silence, so look at where it asks for replies.
    template.setReplyTimeout(1);
    template.convertSendAndReceive(declare("unanswered"), "hello?");
    Message request = template.receive("unanswered", PATIENCE_MILLIS);
    expect(true, request.getMessageProperties().getReplyTo().startsWith("amq.rabbitmq.reply-to."));
  }

  void transactions() {
    String queue = declare("transactions");
    RabbitTemplate transacted = transactedTemplate();
    TransactionTemplate transaction =
        new TransactionTemplate(new RabbitTransactionManager(transacted.getConnectionFactory()));
    transaction.executeWithoutResult(
        status -> {
          transacted.convertAndSend(queue, "rolled back");
          status.setRollbackOnly();
        });
    transaction.executeWithoutResult(status -> transacted.convertAndSend(queue, "committed"));
    transaction.executeWithoutResult(
        status -> {
          expect("committed", transacted.receiveAndConvert(queue));
          status.setRollbackOnly();
        });
    expect("committed", template.receiveAndConvert(queue, PATIENCE_MILLIS));
    transacted.getConnectionFactory().resetConnection();
  }

  /** The listener fails once after it has sent, and only its second send may arrive. */
  void transactedListener() {
    String input = declare("input");
    String output = declare("output");
    RabbitTemplate transacted = transactedTemplate();
    var container = new SimpleMessageListenerContainer(transacted.getConnectionFactory());
    container.setQueueNames(input);
    container.setChannelTransacted(true);
    container.setMessageListener(
        message -> {
          boolean again = message.getMessageProperties().isRedelivered();
          transacted.convertAndSend(output, again ? "second try" : "first try");
          if (!again) {
            throw new IllegalStateException("failing on purpose");
          }
        });
    container.start();
    template.convertAndSend(input, "job");
    expect("second try", template.receiveAndConvert(output, PATIENCE_MILLIS));
    container.stop();
    expect(null, template.receive(input));
    transacted.getConnectionFactory().resetConnection();
  }

  void delayedExchange() {
    DirectExchange exchange = new DirectExchange("delayed");
    exchange.setDelayed(true);
    admin.declareExchange(exchange);
    admin.declareBinding(BindingBuilder.bind(new Queue(declare("due"))).to(exchange).with("key"));

    final long start = System.nanoTime();
    for (long delay : new long[] {3_600_000, 500}) {
      MessageProperties properties = new MessageProperties();
      properties.setDelayLong(delay);
      template.send("delayed", "key", new Message(new byte[0], properties));
    }
    Message due = template.receive("due", PATIENCE_MILLIS);
    expect(500L, Math.abs(due.getMessageProperties().getReceivedDelayLong()));
    expect(true, Duration.ofNanos(System.nanoTime() - start).toMillis() >= 490);
    expect(null, template.receive("due"));
  }

  /** The health types moved between Spring Boot 3 and 4, hence the reflection. */
  void health() throws Exception {
    Object health = call(context.getBean("rabbitHealthContributor"), "health");
    expect("UP", call(health, "getStatus").toString());
    Object version = ((Map<?, ?>) call(health, "getDetails")).get("version");
    expect(true, version.toString().matches("\\d+\\.\\d+\\.\\d+"));
  }

  private CorrelationData confirmed(String exchange, String key, boolean ack) throws Exception {
    CorrelationData sent = new CorrelationData();
    template.convertAndSend(exchange, key, "body", sent);
    CompletableFuture<CorrelationData.Confirm> confirm = sent.getFuture();
    expect(ack, confirm.get(PATIENCE_MILLIS, TimeUnit.MILLISECONDS).isAck());
    return sent;
  }

  /** A channel cannot have both confirms and transactions, so this has its own connection. */
  private static RabbitTemplate transactedTemplate() {
    CachingConnectionFactory connections = new CachingConnectionFactory();
    connections.setUri(System.getenv("AMQP_URL"));
    RabbitTemplate transacted = new RabbitTemplate(connections);
    transacted.setChannelTransacted(true);
    return transacted;
  }

  private String declare(String queue) {
    return admin.declareQueue(new Queue(queue));
  }

  private static Object call(Object target, String method) throws ReflectiveOperationException {
    return target.getClass().getMethod(method).invoke(target);
  }

  private static void expect(Object want, Object got) {
    if (!Objects.equals(want, got)) {
      throw new AssertionError("got " + got + ", want " + want);
    }
  }
}
