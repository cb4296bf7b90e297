package recovery;

import org.springframework.amqp.rabbit.annotation.Exchange;
import org.springframework.amqp.rabbit.annotation.Queue;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Holds all that is exclusive, and prints what arrives. */
@SpringBootApplication
class Subscriber {
  public static void main(String[] args) {
    SpringApplication.run(Subscriber.class, "--spring.rabbitmq.address-shuffle-mode=none");
  }

  @RabbitListener(
      bindings =
          @QueueBinding(
              value = @Queue,
              exchange = @Exchange(name = "events", type = "fanout", autoDelete = "true")))
  void unnamed(String event) {
    System.out.println("unnamed " + event);
  }

  @RabbitListener(
      bindings =
          @QueueBinding(
              value = @Queue(name = "named", durable = "false", exclusive = "true"),
              exchange = @Exchange(name = "events", type = "fanout", autoDelete = "true")))
  void named(String event) {
    System.out.println("named " + event);
  }

  @RabbitListener(
      exclusive = true,
      bindings =
          @QueueBinding(
              value = @Queue(name = "sole", declare = "false"),
              exchange = @Exchange(name = "events", type = "fanout", autoDelete = "true")))
  void sole(String event) {
    System.out.println("sole " + event);
  }
}
