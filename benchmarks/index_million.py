"""A whole hit in one bucket of a million entries against one of a thousand, and its memory.

    python -m benchmarks.index_million [SIZE]

A thousand entries are real. Embedding the rest would take an hour, so they are put straight into
the store and the index, with vectors scattered round the real ones and terms that match nothing.
The two sizes take turns, with an insert before each hit. Memory is resident memory, on Linux.
"""

import random
import sys
from statistics import median
from time import perf_counter

import numpy as np
from msgspec.structs import replace

from benchmarks.index_small import resident
from benchmarks.index_texts import queries
from semcache import Cache, Semantic
from semcache.driver import SYNC, run
from semcache.semantic.index.buckets import Neighbour
from semcache.semantic.models.embedding import unit

REAL, ROUNDS = 1000, 250


class Bucket:
    def __init__(self, size, seed):
        self.pairs, self.event = queries(REAL + ROUNDS, seed), None
        self.times, self.wrong = {}, 0
        self.cache = Cache(tenant="acme", user="ann", max_vectors=2 * size, max_bytes=2**33)
        self.cache.on_event(lambda event: setattr(self, "event", event))
        self.cache.declare("ask", ttl=3600, semantic=Semantic("query"))
        for text, _ in self.pairs[:REAL]:
            self.ask(text)
        before = resident()
        self.fill(size - REAL)
        self.memory = resident() - before

    def fill(self, count):
        store, buckets = self.cache._runtime.store, self.cache._runtime.semantic._neighbours.buckets
        real, rng = list(buckets._all), np.random.default_rng(0)
        first, entry = real[0], run(store.get(SYNC, real[0].key))
        centres = np.array([np.frombuffer(each.vector, np.float32) for each in real])
        for number in range(count):
            at = number % len(real)
            if at == 0:  # each is about 0.85 similar to its centre
                vectors = unit(centres + 0.11 * (rng.random(centres.shape, np.float32) - 0.5))
            key, text = f"{first.key[:-8]}{number:08x}", f"{real[at].texts[0]} {number}"
            copy = replace(entry, payload=entry.payload + b" ", stamps=dict(entry.stamps))
            run(store.put(SYNC, key, copy, 3600))
            known = (text,), vectors[at].tobytes(), entry.expires_at, first.owner
            buckets.add(first.address, Neighbour(key, *known, random.getrandbits(56)))

    def ask(self, text):
        began = perf_counter()
        answer = self.cache.call("ask", {"query": text}, lambda: text)
        return answer, (perf_counter() - began) * 1000

    def round(self, number):
        self.note("miss of a tool that takes no time", self.ask(self.pairs[REAL + number][0])[1])
        text, rewording = self.pairs[number]
        answer, ms = self.ask(rewording)
        if self.event.tier == "semantic":
            self.wrong += answer != text
            self.note("hit", ms)
            if self.event.similarity < 1:
                self.note("hit that needed an embedding", ms)

    def note(self, kind, ms):
        self.times.setdefault(kind, []).append(ms)


def main(size):
    small, large = Bucket(REAL, seed=1), Bucket(size, seed=2)
    for number in range(ROUNDS):
        small.round(number), large.round(number)
    for kind in small.times:
        few, many = median(small.times[kind]), median(large.times[kind])
        counts = f"{len(small.times[kind])} and {len(large.times[kind])} calls"
        print(f"{kind}: {few:.2f} ms, then {many:.2f} ms, {many / few:.2f} times ({counts})")
    print(f"wrong hits: {small.wrong} and {large.wrong}")
    each = large.memory // (size - REAL)
    print(f"{size:,} entries: {large.memory / 2**20:,.0f} MiB, {each:,} bytes each")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
