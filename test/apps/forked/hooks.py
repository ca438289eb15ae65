"""gunicorn's settings for app.py."""

import os
import sys

raw_env = ["BALLAST_MIB=1"]


def post_fork(server: object, worker: object) -> None:
    if "facts" in sys.modules:
        sys.modules["facts"].hooks.append(f"post_fork {os.getpid()} {len(sys.modules['facts'].ballast)}")


def worker_exit(server: object, worker: object) -> None:
    sys.modules["facts"].note("worker_exit")
