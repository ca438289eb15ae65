"""Notes each job as it begins and as it ends. Run with FIRST COUNT, it enqueues some."""
import subprocess
import sys

from celery import Celery
from redis import Redis

app = Celery("tasks", broker="redis://127.0.0.1")
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=1)
redis = Redis("127.0.0.1")


@app.task(name="send", ignore_result=True)
def send(number: int) -> None:
    redis.rpush("begun", number)
    # The task fails if a signal that is meant for its worker also reaches this child.
    subprocess.run(["sleep", "1.5" if number % 500 == 0 else "0.02"], check=True)
    redis.rpush("done", number)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with app.producer_or_acquire() as producer:
        for number in range(first, first + count):
            send.apply_async([number], producer=producer)
