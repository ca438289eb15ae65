"""A workload of `make bench`. It sleeps instead of computing, so that a small host can run many copies."""

import time

BOOT_SECONDS = 1.0
REQUEST_SECONDS = 0.1

time.sleep(BOOT_SECONDS)


def application(environ, start_response):
    size = environ.get("CONTENT_LENGTH")
    echo = environ["wsgi.input"].read(int(size)) if size else b""
    time.sleep(REQUEST_SECONDS)
    start_response("200 OK", [("Content-Length", str(len(echo)))])
    return [echo]
