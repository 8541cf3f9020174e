"""Real Redis servers on free loopback ports.

SEMCACHE_REDIS_SERVER names another binary, such as valkey-server.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
import unittest
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

INSTALL = "sudo apt-get install redis-server (or: brew install redis)"
# A busy test machine must not look like an outage, except to tests that ask for one.
PATIENT = "?socket_timeout=10"
# What idempotency keys ask of a server, without the wait for the disk.
DURABLE = ("appendonly yes", "appendfsync no")


def installed():
    return shutil.which(os.environ.get("SEMCACHE_REDIS_SERVER", "redis-server"))


def binary():
    """Without one, a test is skipped, unless it runs in CI."""
    if not (found := installed()):
        stop = RuntimeError if os.environ.get("CI") else unittest.SkipTest
        raise stop(f"redis-server was not found; install it with: {INSTALL}")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=30):
    """Wait for something that happens in the background, and return its true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


class Server:
    """One server, with its files in `folder`. `settings` are lines of redis.conf."""

    def __init__(self, folder, *settings, sentinel=False):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.folder = Path(folder) / str(self.port)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.client = redis.Redis(
            "127.0.0.1",
            self.port,
            retry=Retry(NoBackoff(), 1),
            retry_on_error=[redis.ConnectionError],
        )
        lines = [f"port {self.port}", "bind 127.0.0.1", *([] if sentinel else ['save ""'])]
        (self.folder / "redis.conf").write_text("\n".join([*lines, *settings, ""]))
        self._command = [binary(), "./redis.conf", *(["--sentinel"] if sentinel else [])]
        self.start()

    def start(self):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(self._command, cwd=self.folder, stdout=log, stderr=log)
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except (redis.ConnectionError, redis.TimeoutError):
            return False

    def stop(self):
        """As in a crash: nothing is saved."""
        self.process.kill()
        self.process.wait()
        self.client.close()

    def restart(self):
        self.stop()
        self.start()

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Cluster:
    """Three masters with a third of the slots each."""

    def __init__(self, folder, *settings):
        self.servers, self._buses, self._folder = [], {}, folder
        self._settings = ("cluster-enabled yes", "cluster-require-full-coverage no", *settings)
        try:
            for first, last in ((0, 5460), (5461, 10922), (10923, 16383)):
                self.add().client.execute_command("CLUSTER ADDSLOTSRANGE", first, last)
            for server in self.servers:
                eventually(lambda server=server: self.ready(server))
        except BaseException:
            self.__exit__()
            raise
        self.url = f"redis://127.0.0.1:{self.servers[0].port}"

    def add(self):
        bus = free_port()
        server = Server(self._folder, f"cluster-port {bus}", *self._settings)
        # Counting down, so that a late node never ties with an epoch that a migration raised.
        server.client.execute_command("CLUSTER SET-CONFIG-EPOCH", 100 - len(self.servers))
        self.servers.append(server)
        for other, other_bus in self._buses.items():
            server.client.execute_command("CLUSTER MEET", "127.0.0.1", other.port, other_bus)
        self._buses[server] = bus
        return server

    @staticmethod
    def ready(server):
        info = server.client.execute_command("CLUSTER INFO")
        return info["cluster_state"] == "ok" and int(info["cluster_slots_ok"]) == 16384

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.stop()
