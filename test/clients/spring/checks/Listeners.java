package checks;

import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.springframework.amqp.rabbit.annotation.Exchange;
import org.springframework.amqp.rabbit.annotation.Queue;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.stereotype.Component;

/** The listeners that Checks sends to. */
@Component
class Listeners {
  final BlockingQueue<String> heard = new LinkedBlockingQueue<>();
  final CountDownLatch releaseSlowWorker = new CountDownLatch(1);

  String next() throws InterruptedException {
    return Objects.requireNonNull(heard.poll(45, TimeUnit.SECONDS), "no listener was called");
  }

  @RabbitListener(
      bindings =
          @QueueBinding(
              value = @Queue("bound"),
              exchange = @Exchange(name = "shop", type = "topic"),
              key = {"order.*", "refund.#"}))
  void bound(String text) {
    heard.add(text);
  }

  @RabbitListener(queues = "made-by-api")
  void madeByApi(String text) {
    heard.add(text);
  }

  @RabbitListener(queuesToDeclare = @Queue("work"), concurrency = "2")
  void work(String task) throws InterruptedException {
    if (task.equals("slow")) {
      releaseSlowWorker.await();
    }
    heard.add(task);
  }

  @RabbitListener(queuesToDeclare = @Queue("shout"))
  String shout(String text) {
    return text + "!";
  }
}
