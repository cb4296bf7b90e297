package example;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.springframework.amqp.rabbit.annotation.Exchange;
import org.springframework.amqp.rabbit.annotation.Queue;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Component;

/** The six classic messaging patterns. Each listener declares what it needs. */
@Component
@Profile("tutorials")
class Tutorials implements CommandLineRunner {
  private final BlockingQueue<String> received = new LinkedBlockingQueue<>();
  private final RabbitTemplate template;
  private final ApplicationContext context;

  Tutorials(RabbitTemplate template, ApplicationContext context) {
    this.template = template;
    this.context = context;
  }

  @Override
  public void run(String... args) throws InterruptedException {
    template.convertAndSend("hello", "Hello, world");
    for (int task = 1; task <= 4; task++) {
      template.convertAndSend("tasks", "task " + task);
    }
    template.convertAndSend("news", "", "extra");
    template.convertAndSend("logs", "info", "started");
    template.convertAndSend("logs", "error", "disk full");
    template.convertAndSend("sensors", "cellar.door.north", "open");
    template.convertAndSend("sensors", "attic.heat", "31 C");
    for (int i = 0; i < 10; i++) {
      System.out.println(received.take());
    }
    System.out.println("square of 7: " + template.convertSendAndReceive("squares", "7"));
    System.exit(SpringApplication.exit(context));
  }

  /** The default exchange routes to the queue that the key names. */
  @RabbitListener(queuesToDeclare = @Queue("hello"))
  void hello(String text) {
    received.add("hello: " + text);
  }

  /** Consumers of one queue take turns. */
  @RabbitListener(queuesToDeclare = @Queue("tasks"))
  void firstWorker(String task) {
    received.add("first worker: " + task);
  }

  @RabbitListener(queuesToDeclare = @Queue("tasks"))
  void secondWorker(String task) {
    received.add("second worker: " + task);
  }

  /** A fanout exchange gives every queue a copy. A queue with no name is private. */
  @RabbitListener(
      bindings =
          @QueueBinding(value = @Queue, exchange = @Exchange(name = "news", type = "fanout")))
  void firstReader(String news) {
    received.add("first reader: " + news);
  }

  @RabbitListener(
      bindings =
          @QueueBinding(value = @Queue, exchange = @Exchange(name = "news", type = "fanout")))
  void secondReader(String news) {
    received.add("second reader: " + news);
  }

  /** A direct exchange matches the whole key. */
  @RabbitListener(
      bindings = @QueueBinding(value = @Queue, exchange = @Exchange("logs"), key = "error"))
  void pager(String line) {
    received.add("pager: " + line);
  }

  /** In a topic binding, * stands for one word and # for any number. */
  @RabbitListener(
      bindings =
          @QueueBinding(
              value = @Queue,
              exchange = @Exchange(name = "sensors", type = "topic"),
              key = "*.heat"))
  void heat(String reading) {
    received.add("heat: " + reading);
  }

  @RabbitListener(
      bindings =
          @QueueBinding(
              value = @Queue,
              exchange = @Exchange(name = "sensors", type = "topic"),
              key = "cellar.#"))
  void cellar(String reading) {
    received.add("cellar: " + reading);
  }

  /** What a listener returns is sent as the reply. */
  @RabbitListener(queuesToDeclare = @Queue("squares"))
  String square(String text) {
    int number = Integer.parseInt(text);
    return Integer.toString(number * number);
  }
}
