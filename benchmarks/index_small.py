"""Resident memory of 100,000 buckets of three entries, on Linux.

    python -m benchmarks.index_small [BUCKETS]

The figure is for the whole cache: vectors, texts, and the stored entries with their tokens. More
tenants then come, to show that `max_vectors` holds. Vectors are random, of the default
model's size, since their values don't affect memory.
"""

import json
import resource
import sys
from pathlib import Path

import numpy as np

from semcache import Cache, Semantic

ENTRIES = 3


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def measure(count):
    rng = np.random.default_rng(0)
    cache = Cache(max_vectors=count * ENTRIES)
    settings = Semantic("query", model=lambda text: rng.standard_normal(384), guard=False)
    cache.declare("search", ttl=86_400, semantic=settings)
    cache.load_models()
    buckets, before = cache._runtime.semantic._neighbours.buckets, resident()

    def visit(tenants):
        for tenant in tenants:
            with cache.session(tenant=tenant, user="ann"):
                for number in range(ENTRIES):
                    text = f"how do I return item {number} of order {tenant} from last week"
                    cache.call("search", {"query": text}, lambda: "a short result")

    visit(range(count))
    row = {"vectors": len(buckets), "bytes_a_vector": (resident() - before) // len(buckets)}
    visit(range(count, count + count // 10))
    return {"buckets": count, **row, "vectors_after_more_tenants": len(buckets)}


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]) if sys.argv[1:] else 100_000)))
