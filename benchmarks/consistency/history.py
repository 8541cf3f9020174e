"""Look for stale and foreign results among four processes, while their store misbehaves.

The workers read and write through one store, and check each result against the true versions in
shared memory. Some are killed in the middle of a write. A Redis server is in turn made to evict,
filled, flushed of its scripts, restarted from an old snapshot and frozen. With --disable, one
mechanism of the cache is taken out, and the check must then find stale results.

It prints its counts as JSON, and exits with 1 if any result was stale or foreign.
"""

import contextlib
import json
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter

from benchmarks.commands import parser_for
from benchmarks.consistency.controls import REMOVALS
from benchmarks.consistency.worker import COUNTS, DOUBLES, WORKERS, Worker, World
from benchmarks.fixtures.redis_servers import Cluster, Server, eventually
from semcache import Cache


class Run:
    """Keeps the workers going, and puts a server through each kind of fault in turn."""

    def __init__(self, settings, url, servers):
        self.settings, self.url, self.servers = settings, url, servers
        self.world, self.random = World(), random.Random(settings.seed)
        self.workers = [None] * WORKERS
        self.faults = Counter()

    def check(self):
        """Run every phase, and return the workers' counts with those of the faults."""
        phases = [self.calm]
        if self.servers and not self.settings.calm and self.settings.disable not in REMOVALS:
            phases += [self.evict, self.fill, self.flush_scripts, self.restart, self.freeze]
        total = self.settings.operations
        rounds = max(1, total // 30_000)
        self.step = max(1, total // (rounds * len(phases) * 2))
        try:
            for phase in phases * rounds:
                phase(self.random.choice(self.servers or [None]))
                print(f"\r{self.world.total('operations'):,}", end="", file=sys.stderr)
            while self.short_of(total):
                self.advance()
        finally:
            for worker in filter(None, self.workers):
                worker.kill()
                worker.join()
        print(file=sys.stderr)
        return {name: self.world.total(name) for name in COUNTS} | {"faults": self.faults}

    def short_of(self, operations):
        """Return True if the workers should go on to reach this many operations."""
        found = self.settings.stop_at_first and self.world.total("stale")
        return not found and self.world.total("operations") < operations

    def advance(self, meanwhile=None):
        """Let the workers do a step's operations, replacing those that are killed."""
        world = self.world
        world.limit[0] = world.total("operations") + self.step
        if meanwhile:
            time.sleep(0.02)
            meanwhile()
        while self.short_of(world.limit[0]):
            for number, worker in enumerate(self.workers):
                if worker is None or not worker.is_alive():
                    assert worker is None or worker.exitcode == -9, "a worker raised"
                    self.workers[number] = self.spawn(number)
            time.sleep(0.02)

    def spawn(self, number):
        arguments = (self.world, number, self.url, self.random.random(), self.settings)
        process = multiprocessing.get_context("fork").Process(
            target=lambda: Worker(*arguments).work()
        )
        process.start()
        return process

    @contextlib.contextmanager
    def losing_leases(self):
        """Tell the workers that the store may lose leases while this block runs."""
        self.world.upsets[0] += 1
        yield
        self.world.upsets[0] += 1

    def calm(self, server):
        self.advance()
        self.advance()

    def evict(self, server):
        before = server.client.info("stats")["evicted_keys"]
        with self.losing_leases():
            self._squeeze(server, "allkeys-lru")
        self.faults["evicted_keys"] += server.client.info("stats")["evicted_keys"] - before

    def fill(self, server):
        def refused():
            # As text, since redis-py 5.0 leaves "count=N" unparsed.
            errors = str(server.client.info("errorstats").get("errorstat_OOM", 0))
            return int("".join(filter(str.isdigit, errors)))

        before = refused()
        self._squeeze(server, "noeviction")
        self.faults["refused_when_full"] += refused() - before

    def _squeeze(self, server, policy):
        """Hold the server's memory limit below what it uses, under this eviction policy."""
        client = server.client
        client.config_set("maxmemory-policy", policy)
        for _ in range(2):
            limit = client.info("memory")["used_memory"] - 40_000
            self.advance(lambda limit=limit: client.config_set("maxmemory", limit))
        client.config_set("maxmemory", 0)

    def flush_scripts(self, server):
        for _ in range(2):
            self.advance(server.client.script_flush)
            self.faults["script_flushes"] += 1

    def restart(self, server):
        def crash():
            with self.losing_leases():
                server.restart()
            self.faults["restarts"] += 1
            self.faults["restored_keys"] += server.client.info()["rdb_last_load_keys_loaded"]
            if len(self.servers) > 1:
                eventually(lambda: Cluster.ready(server))

        server.client.save()
        self.advance()  # these writes delete tokens that the snapshot will bring back
        self.advance(crash)
        self.advance()

    def freeze(self, server):
        def pause():
            with server.frozen():
                time.sleep(0.7)
            self.faults["freezes"] += 1

        self.advance(pause)


def main():
    parser = parser_for("consistency.history", __doc__)
    parser.add_argument("--operations", type=int, default=30_000, help="default: %(default)s")
    parser.add_argument("--store", choices=["redis", "cluster", "sqlite"], default="redis")
    parser.add_argument("--write-share", type=float, default=0.025, help="of operations")
    parser.add_argument("--kill-share", type=float, default=0.01, help="of writes")
    parser.add_argument("--skew", type=float, default=4, help="1 spreads calls evenly")
    parser.add_argument("--disable", choices=[*DOUBLES, *REMOVALS], help="to test the check")
    parser.add_argument("--calm", action="store_true", help="leave the server alone")
    parser.add_argument("--stop-at-first", action="store_true", help="end at a stale result")
    parser.add_argument("--seed", type=int, default=0)
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        url, servers = f"sqlite:///{folder}/cache.db", []
        if settings.store != "sqlite":
            started = stack.enter_context(
                (Server if settings.store == "redis" else Cluster)(folder)
            )
            url, servers = started.url, getattr(started, "servers", [started])
        Cache(url).close()  # imports the store once, for every worker that is forked
        report = Run(settings, url, servers).check()
    print(json.dumps(report))
    return int(report["stale"] + report["foreign"] > 0)


if __name__ == "__main__":
    sys.exit(main())
