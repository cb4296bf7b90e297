package example;

import com.rabbitmq.client.Address;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** What the Java examples share: finding a node, and the orders queue. */
final class Broker {
  static final String ORDERS = "orders";

  private Broker() {}

  /**
   * Connects to any node in AMQP_URLS. When that node fails, the client moves to another by itself,
   * and restores its channels, queues, bindings and consumers.
   */
  static Connection connect() throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    List<Address> nodes = new ArrayList<>();
    for (String url : System.getenv().getOrDefault("AMQP_URLS", "amqp://localhost").split(",")) {
      factory.setUri(url);
      nodes.add(new Address(factory.getHost(), factory.getPort()));
    }
    factory.setNetworkRecoveryInterval(1000);
    factory.setRequestedHeartbeat(10);
    return factory.newConnection(nodes);
  }

  /** Opens a channel that has declared the orders queue. */
  static Channel openOrders() throws Exception {
    Channel channel = connect().createChannel();
    // Warren replicates every queue. The type makes RabbitMQ do so too.
    channel.queueDeclare(ORDERS, true, false, false, Map.of("x-queue-type", "quorum"));
    return channel;
  }
}
