"""A FastAPI app that tells how it was forked."""

import os

from facts import facts, hooks, note
from fastapi import FastAPI

app = FastAPI(
    on_startup=[lambda: hooks.append(f"startup {os.getpid()}")],
    on_shutdown=[lambda: note("shutdown")],
)
app.get("/facts")(facts)
