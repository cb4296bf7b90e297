package example;

import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Component;

/** Handles orders until it is stopped, and misses none when a node fails. */
@Component
@Profile("consumer")
class Consumer {
  /** Spring acks once this returns, so after a failure an order may come twice. */
  @RabbitListener(queues = Application.ORDERS)
  void handle(String order) {
    System.out.println("handled " + order);
  }
}
