package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.ShutdownSignalException;
import java.io.IOException;

/** Handles orders until it is stopped, and misses none when a node fails. */
public final class Consumer {
  private Consumer() {}

  /** Subscribes once: the client subscribes again after a failure. */
  public static void main(String[] args) throws Exception {
    Channel channel = Broker.openOrders();
    channel.basicQos(100);
    channel.basicConsume(Broker.ORDERS, false, (tag, order) -> handle(channel, order), tag -> {});
    Thread.currentThread().join();
  }

  private static void handle(Channel channel, Delivery order) {
    // The work comes before the ack, so after a failure an order may come twice.
    System.out.println("handled " + new String(order.getBody(), UTF_8));
    try {
      channel.basicAck(order.getEnvelope().getDeliveryTag(), false);
    } catch (IOException | ShutdownSignalException e) {
      // If this escaped, the client would close the channel and never recover it.
      System.err.println("the order will come again: " + e);
    }
  }
}
