"""Notes each job as it begins and as it ends. Run with FIRST COUNT, it enqueues some."""
import functools
import sys
import time

from celery import Celery
from kombu.transport.redis import QoS
from redis import Redis

# A worker that stops may leave a task that it has fetched. Celery hands that on after the visibility timeout, but looks only every 100 s.
QoS.restore_visible = functools.partialmethod(QoS.restore_visible, interval=1)

app = Celery("tasks", broker="redis://127.0.0.1")
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=1, broker_transport_options={"visibility_timeout": 15})
redis = Redis("127.0.0.1")


@app.task(name="send", ignore_result=True)
def send(number: int) -> None:
    redis.rpush("begun", number)
    time.sleep(1.5 if number % 500 == 0 else 0)
    redis.rpush("done", number)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with app.producer_or_acquire() as producer:
        for number in range(first, first + count):
            send.apply_async([number], producer=producer)
