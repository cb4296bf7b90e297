package example;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitOperations;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.CommandLineRunner;
import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Component;

/** Sends numbered orders until it is stopped, and loses none when a node fails. */
@Component
@Profile("publisher")
class Publisher implements CommandLineRunner {
  private static final int BATCH_SIZE = 50;

  private final RabbitTemplate template;

  Publisher(RabbitTemplate template) {
    this.template = template;
  }

  /** Spring reconnects but does not publish again, so this repeats a batch until confirmed. */
  @Override
  public void run(String... args) throws InterruptedException {
    for (int first = 1; ; first += BATCH_SIZE) {
      while (!publishBatch(first)) {
        Thread.sleep(500);
      }
      System.out.println("confirmed up to " + (first + BATCH_SIZE - 1));
      Thread.sleep(20); // Stands for the work of making orders.
    }
  }

  private boolean publishBatch(int first) {
    try {
      // Within invoke, all sends share one channel and so keep their order.
      return template.invoke(rabbit -> send(rabbit, first)).stream().allMatch(Publisher::isAcked);
    } catch (AmqpException | CompletionException e) {
      System.err.println("sending again: " + e);
      return false;
    }
  }

  private static List<CorrelationData> send(RabbitOperations rabbit, int first) {
    List<CorrelationData> sent = new ArrayList<>();
    for (int order = first; order < first + BATCH_SIZE; order++) {
      CorrelationData correlation = new CorrelationData();
      rabbit.convertAndSend("", Application.ORDERS, Integer.toString(order), correlation);
      sent.add(correlation);
    }
    return sent;
  }

  @SuppressWarnings("removal") // Spring Boot 4 prefers ack(), which 3 does not have.
  private static boolean isAcked(CorrelationData sent) {
    return sent.getFuture().orTimeout(30, TimeUnit.SECONDS).join().isAck();
  }
}
