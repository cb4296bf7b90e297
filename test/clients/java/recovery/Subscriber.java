package recovery;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.Address;
import com.rabbitmq.client.AddressResolver;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.impl.recovery.TopologyRecoveryRetryHandlerBuilder;
import com.rabbitmq.client.impl.recovery.TopologyRecoveryRetryLogic;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Holds all that is exclusive, prints what arrives, and reconnects with no delay. */
final class Subscriber {
  private Subscriber() {}

  public static void main(String[] args) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    List<Address> nodes = new ArrayList<>();
    for (String url : System.getenv("AMQP_URLS").split(",")) {
      factory.setUri(url);
      nodes.add(new Address(factory.getHost(), factory.getPort()));
    }
    factory.setRecoveryDelayHandler(attempt -> attempt == 0 ? 0 : 200);
    if (System.getenv("RETRY_WHEN_REFUSED") != null) {
      retryWhenRefused(factory);
    }
    Connection connection = factory.newConnection(new InOrder(nodes));

    Channel channel = connection.createChannel();
    channel.exchangeDeclare("events", "fanout", false, true, null);
    listen(connection, "unnamed", channel.queueDeclare().getQueue(), false);
    channel.queueDeclare("named", false, true, false, null);
    listen(connection, "named", "named", false);
    listen(connection, "sole", "sole", true);
    Thread.currentThread().join();
  }

  private static void retryWhenRefused(ConnectionFactory factory) {
    factory.setTopologyRecoveryRetryHandler(
        TopologyRecoveryRetryHandlerBuilder.builder()
            .retryAttempts(1000)
            .backoffPolicy(attempt -> Thread.sleep(200))
            .queueRecoveryRetryCondition((queue, e) -> true)
            .queueRecoveryRetryOperation(
                TopologyRecoveryRetryLogic.RECOVER_CHANNEL.andThen(
                    TopologyRecoveryRetryLogic.RECOVER_QUEUE))
            .consumerRecoveryRetryCondition((consumer, e) -> true)
            .consumerRecoveryRetryOperation(
                TopologyRecoveryRetryLogic.RECOVER_CHANNEL.andThen(
                    TopologyRecoveryRetryLogic.RECOVER_CONSUMER))
            .build());
  }

  private static void listen(Connection connection, String label, String queue, boolean exclusive)
      throws IOException {
    Channel channel = connection.createChannel();
    channel.queueBind(queue, "events", "");
    channel.basicConsume(
        queue,
        true,
        "",
        false,
        exclusive,
        null,
        (tag, event) -> System.out.println(label + " " + new String(event.getBody(), UTF_8)),
        tag -> {});
  }

  private record InOrder(List<Address> nodes) implements AddressResolver {
    @Override
    public List<Address> getAddresses() {
      return nodes;
    }

    @Override
    public List<Address> maybeShuffle(List<Address> addresses) {
      return addresses;
    }
  }
}
