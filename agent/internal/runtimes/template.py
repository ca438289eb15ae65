"""Imports an app once, and forks a worker from it for each slot that asks.

The first argument is the socket that slots ask on. The others are the launcher's.
scalws-fork is the other side of the exchange in join_slot.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import scalws_launcher as launcher
from scalws_inheritance import CannotFork, Inheritance

# The template's own PORT, which it never listens on.
NO_PORT = "0"
# A slot that takes longer over a step has given up, and boots by itself.
SLOT_PATIENCE = 10
# With any of these, gunicorn needs a master beside each worker.
MASTER_SETTINGS = ("max_requests", "on_starting", "when_ready", "on_reload", "child_exit", "on_exit")


class Template:
    def __init__(self, path: str) -> None:
        self.path = path
        # Only the template reports to systemd. The app and its workers must not.
        self.notify_socket = os.environ.pop("NOTIFY_SOCKET")
        self.private_tmp = os.environ.pop("SCALWS_PRIVATE_TMP", None) and "TMPDIR" not in os.environ
        # These three are set in a worker.
        self.slot: socket.socket | None = None
        self.slot_tmp = ""
        self.inheritance: Inheritance | None = None
        self.exit_status = 1

    def report(self, status: str) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            address = self.notify_socket.replace("@", "\0", 1) if self.notify_socket.startswith("@") else self.notify_socket
            systemd.sendto(f"STATUS={' '.join(status.split())[:900]}".encode(errors="replace"), address)

    def fork_workers(self) -> None:
        """Returns only in a new worker, which must await_systemd before it runs the app's code."""
        import_lazy_parts()
        inheritance = Inheritance()
        # The kernel reaps the children, and no handler of the app's keeps the template from stopping.
        own_handlers = {signal.SIGCHLD: signal.SIG_IGN, signal.SIGTERM: signal.SIG_DFL}
        app_handlers = {number: signal.signal(number, handler) for number, handler in own_handlers.items()}
        with socket.socket(socket.AF_UNIX) as listener:
            listener.settimeout(None)
            listener.bind(self.path)
            listener.listen(socket.SOMAXCONN)
            # A collection in a worker would otherwise write to every object, and so copy every page.
            gc.freeze()
            release_free_memory()
            self.report("Ready to fork")
            slot = accept_in_child(listener)
        streams = join_slot(slot)
        self.slot, self.inheritance = slot, inheritance
        for number, handler in app_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        inheritance.make_own(streams)
        self.use_own_tmp()

    def await_systemd(self) -> None:
        """Returns once scalws-fork has made this the slot's main process. An earlier exit would lose its status."""
        if slot := self.slot:
            self.slot = None
            with slot:
                slot.settimeout(None)
                slot.recv(1)

    def use_own_tmp(self) -> None:
        """Stands in for a slot's private /tmp, since a fork has the template's."""
        if self.private_tmp:
            self.slot_tmp = f"/tmp/slot-{os.environ['SCALWS_SLOT']}"
            shutil.rmtree(self.slot_tmp, ignore_errors=True)
            os.makedirs(self.slot_tmp, 0o700, exist_ok=True)
            os.environ["TMPDIR"] = tempfile.tempdir = self.slot_tmp

    def leave(self) -> None:
        """Ends a worker before Python takes the app apart, which would copy all the pages that it shares."""
        if self.inheritance:
            self.await_systemd()
            self.inheritance.flush_files()
            if self.slot_tmp and os.getsid(0) == os.getpid():
                shutil.rmtree(self.slot_tmp, ignore_errors=True)
            os._exit(self.exit_status)


def accept_in_child(listener: socket.socket) -> socket.socket:
    while True:
        slot, _ = listener.accept()
        try:
            if os.fork() == 0:
                return slot
        except OSError as error:
            print(f"scalws: the template could not fork: {error}", file=sys.stderr)
        slot.close()


def join_slot(slot: socket.socket) -> list[int]:
    """Waits until the agent has moved this child into the slot, and then forks again.

    The child exits, which makes the worker a child of systemd. So systemd learns how it ends, and it outlives the template.
    """
    worker = -1
    try:
        slot.settimeout(SLOT_PATIENCE)
        slot.sendall(b"%d\n" % os.getpid())
        environment, streams, _, _ = socket.recv_fds(slot, 1 << 16, 2)
        if environment:
            os.environ.update(json.loads(environment))
            if worker := os.fork():
                slot.sendall(b"%d\n" % worker)
    except OSError as error:
        print(f"scalws: a fork did not reach its slot: {error}", file=sys.stderr)
    finally:
        if worker:
            os._exit(0)
    os.setsid()
    return streams


def release_free_memory() -> None:
    """Has glibc give back what the import has freed, which is a few megabytes."""
    with contextlib.suppress(ImportError):  # some builds of Python lack ctypes
        importlib.import_module("ctypes").CDLL(None).malloc_trim(0)


def import_lazy_parts() -> None:
    """Imports what every worker would otherwise import for itself, at its first request."""
    if "django.urls" in sys.modules:
        from django.conf import settings
        from django.urls import get_resolver

        if settings.configured and hasattr(settings, "ROOT_URLCONF"):
            _ = get_resolver().reverse_dict
    for package, part in (("anyio", "anyio._backends._asyncio"), ("uvicorn", "uvloop")):
        if package in sys.modules:
            with contextlib.suppress(ImportError):
                importlib.import_module(part)


def run_gunicorn(template: Template) -> None:
    launcher.import_gunicorn()
    from gunicorn import sock
    from gunicorn.app import base

    class Arbiter(base.Arbiter):
        def setup(self, app: Any) -> None:
            if app.cfg.reload:
                raise CannotFork("gunicorn's reload imports the app in each worker; turn it off")
            if "gevent" in app.cfg.worker_class_str.lower() or "eventlet" in app.cfg.worker_class_str.lower():
                raise CannotFork("gevent and eventlet patch Python in each worker before the app is imported; use gthread, or remove preload")
            app.cfg.set("preload_app", False)
            super().setup(app)

        def run(self) -> None:
            try:
                self.app.wsgi()
            except Exception:
                traceback.print_exc()
                sys.exit(1)
            template.fork_workers()
            cfg = self.cfg
            cfg.set("bind", [address.removesuffix(NO_PORT) + os.environ["PORT"] for address in cfg.bind])
            if {cfg.errorlog, cfg.accesslog} - {"-", None}:  # they may have been rotated since the template opened them
                self.log.reopen_files()
            if cfg.timeout or any(cfg.settings[name].value != cfg.settings[name].default for name in MASTER_SETTINGS):
                template.await_systemd()
                super().run()
            else:
                self.run_worker()

        def run_worker(self) -> None:
            """Does without a master, which would double what the slot holds. systemd restarts the worker."""
            self.pid, self.LISTENERS = os.getpid(), sock.create_sockets(self.cfg, self.log)
            worker = self.worker_class(1, 0, self.LISTENERS, self.app, 0, self.cfg, self.log)
            template.await_systemd()
            worker.ppid = os.getppid()  # it would take a change of parent for its master's death
            self.cfg.pre_fork(self, worker)
            worker.pid, self.WORKERS[self.pid] = self.pid, worker
            try:
                self.cfg.post_fork(self, worker)
                worker.init_process()
            except Exception:
                traceback.print_exc()
                sys.exit(1 if worker.booted else self.WORKER_BOOT_ERROR)
            finally:
                self.cfg.worker_exit(self, worker)

    base.Arbiter = Arbiter
    launcher.run_gunicorn()


def run_uvicorn(template: Template) -> None:
    from uvicorn import Server

    if "--reload" in sys.argv:
        raise CannotFork("uvicorn's --reload imports the app in each worker; remove it")
    run = Server.run

    def run_forked(server: Any, *args: Any, **options: Any) -> None:
        config = server.config
        try:
            config.load()
        except SystemExit as end:
            if isinstance(end.__context__, RuntimeError) and "event loop" in str(end.__context__):
                raise CannotFork("it needs a running event loop as it is imported; move that code to its lifespan") from None
            raise
        template.fork_workers()
        template.await_systemd()
        if config.uds:
            config.uds = os.environ["PORT"]
        else:
            config.port = int(os.environ["PORT"])
        run(server, *args, **options)

    Server.run = run_forked
    launcher.run_uvicorn()


def refuse(template: Template, cause: CannotFork) -> NoReturn:
    """Waits for the agent to stop the template, since systemd would restart one that exits."""
    print(f"scalws: the app cannot be forked: {cause}", file=sys.stderr)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    template.report(f"Cannot fork: {cause}")
    while True:
        signal.pause()


def main() -> None:
    template = Template(sys.argv.pop(1))
    # It is registered first, and so runs after all of the app's exit handlers.
    atexit.register(template.leave)
    servers: dict[str, Callable[[Template], None]] = {"gunicorn": run_gunicorn, "uvicorn": run_uvicorn}
    try:
        servers[sys.argv.pop(1)](template)
        template.exit_status = 0
    except SystemExit as end:
        template.exit_status = end.code if isinstance(end.code, int) else int(end.code is not None)
        raise
    except CannotFork as cause:
        refuse(template, cause)
    except ModuleNotFoundError as missing:
        traceback.print_exc()
        sys.exit(launcher.advice(missing).rstrip())


if __name__ == "__main__":
    main()
