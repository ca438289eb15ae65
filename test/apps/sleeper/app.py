"""The workload of `make bench`. It sleeps instead of computing, so that a small host can run many copies."""

import mmap
import time
from pathlib import Path

BOOT_SECONDS = 1.0
REQUEST_SECONDS = 0.1

# Python closes a source file once it is read. A mapping stays, and shows in /proc which processes hold the app.
with Path(__file__).open("rb") as file:
    MAPPING = mmap.mmap(file.fileno(), length=0, access=mmap.ACCESS_READ)

time.sleep(BOOT_SECONDS)


def application(environ, start_response):
    size = environ.get("CONTENT_LENGTH")
    echo = environ["wsgi.input"].read(int(size)) if size else b""
    time.sleep(REQUEST_SECONDS)
    start_response("200 OK", [("Content-Length", str(len(echo)))])
    return [echo]
