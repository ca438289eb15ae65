"""Finds what a fork would break, or would share between workers that must not share it."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import os
import random
import socket
import stat
import sys
import threading
from typing import Any

# A thread that the import started is given so many seconds to end.
THREAD_GRACE = 0.1
MOST_NAMED = 3
WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


class CannotFork(Exception):
    """Says what was found, and how to mend it."""


class Inheritance:
    """Is what workers get from the template. Making one raises CannotFork if that is not safe."""

    def __init__(self) -> None:
        close_django_connections()
        gc.unfreeze()  # get_objects and collect pass over frozen objects
        self.writers = instances(*WRITERS)
        self.flush_files()  # or else each worker would write the same buffer
        self.generators = [g for g in instances(random.Random) if not isinstance(g, random.SystemRandom)]
        self.numpy_generators = instances(sys.modules["numpy.random"].BitGenerator) if "numpy.random" in sys.modules else []

        hazards = other_threads()
        if self.sort_descriptors():
            gc.collect()  # some may be garbage that has yet to be closed
            hazards += self.sort_descriptors()
        if hazards:
            more = f", and {len(hazards) - MOST_NAMED} more" if len(hazards) > MOST_NAMED else ""
            raise CannotFork(
                f"its import leaves {', '.join(hazards[:MOST_NAMED])}{more}. Make each on first use,"
                " or in gunicorn's post_fork hook or the ASGI lifespan"
            )

    def sort_descriptors(self) -> list[str]:
        """Notes those that each worker needs its own of, and describes those that cannot be shared."""
        self.stream_copies: list[int] = []
        self.read_files: list[int] = []
        hazards = []
        for fd in sorted(map(int, os.listdir("/proc/self/fd")))[3:]:
            try:
                info, name = os.fstat(fd), os.readlink(f"/proc/self/fd/{fd}")
            except OSError:
                continue  # it was the listing's own
            flags = fcntl.fcntl(fd, fcntl.F_GETFL)
            access = flags & os.O_ACCMODE
            if os.path.samestat(info, os.fstat(2)):
                self.stream_copies.append(fd)
            elif stat.S_ISSOCK(info.st_mode):
                hazards += describe_socket(fd)
            elif stat.S_ISFIFO(info.st_mode):
                hazards.append("an open pipe")
            elif name.startswith("anon_inode:"):
                hazards.append(f"an open {name.removeprefix('anon_inode:').strip('[]')}, as of an event loop")
            elif not stat.S_ISREG(info.st_mode):
                pass
            elif access == os.O_RDONLY:
                self.read_files.append(fd)
            elif access == os.O_RDWR and not flags & os.O_APPEND:
                hazards.append(f"the file {name} open for reading and writing")
        return list(dict.fromkeys(hazards))

    def make_own(self, streams: list[int]) -> None:
        """Gives a new worker its slot's output, and its own places in files and random numbers."""
        stdout, stderr = streams
        os.dup2(stdout, 1)
        for fd in (2, *self.stream_copies):
            os.dup2(stderr, fd, os.get_inheritable(fd))
        os.close(stdout)
        os.close(stderr)
        for fd in self.read_files:
            own = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)
            os.lseek(own, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(own, fd, os.get_inheritable(fd))
            os.close(own)
        for generator in self.generators:
            random.Random.seed(generator)
        for generator in self.numpy_generators:
            generator.state = type(generator)().state

    def flush_files(self) -> None:
        for file in self.writers + instances(*WRITERS):
            with contextlib.suppress(OSError, ValueError):
                file.flush()


def instances(*kinds: type) -> list[Any]:
    """Asks for each object's type, since isinstance would wake Django's lazy objects."""
    objects = gc.get_objects()
    wanted = {id(kind) for kind in set(map(type, objects)) if issubclass(kind, kinds)}
    return [each for each in objects if id(type(each)) in wanted]


def close_django_connections() -> None:
    """Django opens each again when a worker needs it."""
    if "django.conf" not in sys.modules or not sys.modules["django.conf"].settings.configured:
        return
    if "django.db" in sys.modules:
        connections = sys.modules["django.db"].connections
        connections.close_all()
        for connection in connections.all():
            if connection.settings_dict["OPTIONS"].get("pool"):
                connection.close_pool()
    if "django.core.cache" in sys.modules:
        sys.modules["django.core.cache"].close_caches()


def other_threads() -> list[str]:
    others = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
    for thread in others:
        with contextlib.suppress(RuntimeError, AssertionError):  # one that Python did not start cannot be joined
            thread.join(THREAD_GRACE / len(others))
    if running := [f"the thread {thread.name!r} running" for thread in others if thread.is_alive()]:
        return running
    if native_threads():
        # A library that is ready for forks, such as numpy's OpenBLAS, ends its threads at the first.
        if (child := os.fork()) == 0:
            os._exit(0)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)
    return [f"a library's thread {name!r} running" for name in native_threads()]


def native_threads() -> set[str]:
    names = set()
    for task in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError), open(f"/proc/self/task/{task}/comm") as name:
            if int(task) != os.getpid():
                names.add(name.read().strip())
    return names


def describe_socket(fd: int) -> list[str]:
    """Passes datagram sockets, such as those to syslog or statsd, which keep each message whole."""
    with socket.socket(fileno=os.dup(fd)) as found:
        if found.type == socket.SOCK_DGRAM:
            return []
        try:
            peer = found.getpeername()
        except OSError:
            peer = ""
        address = f"{peer[0]}:{peer[1]}" if isinstance(peer, tuple) else peer
        return [f"a connection to {address}" if address else "an open socket"]
