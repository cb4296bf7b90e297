"""The application that the Celery tests share. Run as a script, it sends orders until stopped."""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

from celery import Celery

app = Celery("celery_app", broker=os.environ["AMQP_URLS"].split(","), backend="rpc://")
app.conf.update(
    broker_transport_options={"confirm_publish": True},
    task_acks_late=True,
    task_publish_retry_policy={"max_retries": None},
    task_reject_on_worker_lost=True,
    task_default_queue_type=os.environ["QUEUE_TYPE"],
    worker_concurrency=2,
    worker_prefetch_multiplier=2,
    worker_redirect_stdouts=False,
)
if app.conf.task_default_queue_type == "quorum":
    # Celery then delays tasks in the broker, which it cannot do through a direct exchange.
    app.conf.task_default_exchange_type = "topic"


@app.task
def add(a, b):
    return a + b


@app.task
def fail():
    raise ValueError("failing on purpose")


@app.task(bind=True)
def succeed_on_third_try(self):
    if self.request.retries < 2:
        raise self.retry(countdown=1)
    return self.request.retries


@app.task
def die_once(marker):
    if not Path(marker).exists():
        Path(marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


@app.task(name="handle", ignore_result=True)
def handle(order):
    # One write, so that the lines of two processes cannot mix.
    sys.stdout.write(f"handled {order}\n")


if __name__ == "__main__":
    for order in itertools.count(1):
        handle.delay(order)
        print("confirmed up to", order)
        # Keep pace with the worker, which is slower.
        time.sleep(0.01)
