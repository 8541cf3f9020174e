"""Resident memory over a million mixed calls from tenants that come and go.

python -m benchmarks.soak [CALLS]

The cache has its default limits. Its clock moves 10 ms a call. Linux only.
"""

import random
import resource
import sys
from pathlib import Path

from benchmarks.index_texts import queries
from semcache import Cache, Semantic

PER_SESSION = 10


def resident_megabytes():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 2**20


def main(calls):
    now, rng, texts = 0.0, random.Random(0), queries(20_000)
    cache = Cache(clock=lambda: now)
    cache.declare("get", ttl=300, reads=["orders/{id}"])
    cache.declare("cart", ttl=300, scope="session")
    cache.declare("put", writes=["orders/{id}"])
    cache.declare("search", ttl=300, scope="tenant", semantic=Semantic("q", max_error=0.05))

    def order(name):
        return name, {"id": rng.randrange(20)}

    for done in range(PER_SESSION, calls + 1, PER_SESSION):
        now += 0.01 * PER_SESSION
        tenant = done // 200 + rng.randrange(50)  # fifty at a time, and never back
        with cache.session(tenant=tenant, user=rng.randrange(3)):
            for kind in rng.choices(
                ["get", "cart", "put", "plan", "search"], [70, 8, 6, 8, 8], k=PER_SESSION
            ):
                if kind == "search":
                    pair = texts[(tenant * 10 + rng.randrange(10)) % len(texts)]
                    cache.call(kind, {"q": rng.choice(pair)}, lambda pair=pair: pair[0])
                elif kind == "plan":
                    cache.plan([order("get"), order("get")], lambda *step: "x" * 800)
                else:
                    cache.call(*order(kind), lambda: "x" * 800)
        if done % (calls // 10) == 0:
            print(f"{done:>10,} calls  {resident_megabytes():6.1f} MiB", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
