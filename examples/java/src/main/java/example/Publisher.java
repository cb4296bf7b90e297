package example;

import static com.rabbitmq.client.MessageProperties.PERSISTENT_TEXT_PLAIN;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ShutdownSignalException;
import java.io.IOException;
import java.util.concurrent.TimeoutException;

/** Sends numbered orders until it is stopped, and loses none when a node fails. */
public final class Publisher {
  private static final int BATCH_SIZE = 50;

  private Publisher() {}

  /** Recovery does not publish again, so this repeats each batch until it is confirmed. */
  public static void main(String[] args) throws Exception {
    Channel channel = Broker.openOrders();
    channel.confirmSelect();
    for (int first = 1; ; first += BATCH_SIZE) {
      while (!publishBatch(channel, first)) {
        Thread.sleep(500);
      }
      System.out.println("confirmed up to " + (first + BATCH_SIZE - 1));
      Thread.sleep(20); // Stands for the work of making orders.
    }
  }

  private static boolean publishBatch(Channel channel, int first) throws InterruptedException {
    try {
      long sequenceAfter = channel.getNextPublishSeqNo() + BATCH_SIZE;
      for (int order = first; order < first + BATCH_SIZE; order++) {
        byte[] body = Integer.toString(order).getBytes(UTF_8);
        channel.basicPublish("", Broker.ORDERS, PERSISTENT_TEXT_PLAIN, body);
      }
      // A channel that recovered midway has forgotten what it sent before, and counts from 1.
      return channel.waitForConfirms(30_000) && channel.getNextPublishSeqNo() == sequenceAfter;
    } catch (IOException | ShutdownSignalException | TimeoutException e) {
      System.err.println("sending again: " + e);
      return false;
    }
  }
}
