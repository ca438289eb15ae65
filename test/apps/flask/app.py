"""Answers as the Node.js sample app does, so that the same load can be sent to it."""

import os
import time

from flask import Flask, request

app = Flask(__name__)


@app.route("/", methods=["GET", "POST"])
def echo() -> dict:
    request_id = request.args.get("id")
    if request_id:
        with open("deliveries.log", "a") as log:
            log.write(f"{request_id} {os.environ['SCALWS_SLOT']} {os.getpid()}\n")
    size = len(request.get_data())
    time.sleep(request.args.get("delay", 0, type=int) / 1000)
    return {"id": request_id, "bytes": size, "pid": os.getpid()}


@app.get("/client")
def client() -> str:
    return f"{request.scheme} {request.remote_addr}"
