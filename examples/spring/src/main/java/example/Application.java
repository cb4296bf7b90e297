package example;

import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Profile;

/** Runs the example that the active profile names: tutorials, publisher or consumer. */
@SpringBootApplication
public class Application {
  static final String ORDERS = "orders";

  /** Starts Spring. */
  public static void main(String[] args) {
    SpringApplication.run(Application.class, args);
  }

  /** Spring declares this on every new connection. */
  @Bean
  @Profile({"publisher", "consumer"})
  Queue orders() {
    // Warren replicates every queue. The type makes RabbitMQ do so too.
    return QueueBuilder.durable(ORDERS).quorum().build();
  }
}
