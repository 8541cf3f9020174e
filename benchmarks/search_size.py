"""Search mode's memory for each entry, and a hit's time at ten times the entries.

    python -m benchmarks.search_size [ENTRIES]

One bucket holds made-up searches, each with three items of its own. Its filler has random vectors,
so that filling it takes seconds. The timed searches and their items use the real model.
"""

import argparse
import gc
import os
import random
import zlib
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from benchmarks.index_texts import queries
from semcache import Cache, Semantic
from semcache.semantic.models.embedders import load_embedder
from semcache.semantic.models.embedding import Embedding, unit

TIMED, ITEMS, ITEM_WORDS = 300, 3, 60
FILLER = "filler"


class MostlyRandom:
    def __init__(self):
        self._model = load_embedder()
        self.fingerprint = self._model.signature

    def embed(self, text):
        if not text.startswith(FILLER):
            return self._model.embed(text)
        draws = np.random.default_rng(zlib.crc32(text.encode()))
        return Embedding(unit(draws.standard_normal(self._model.dimensions)))


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class Bucket:
    def __init__(self):
        self.cache = Cache(tenant="acme", user="ann", seed=0, max_vectors=10**7, max_bytes=2**32)
        settings = Semantic("query", search=True, model=MostlyRandom())
        self.cache.declare("search", ttl=3600, semantic=settings, cache_if=bool)
        self.cache.load_models()
        self._backlog = self.cache._runtime.semantic.backlog
        self._backlog.threaded = False

    def ask(self, query, result=None):
        """The answer, and the seconds that the call took."""
        with self.cache.session():
            began = perf_counter()
            answer = self.cache.call("search", {"query": query}, lambda: result)
            seconds = perf_counter() - began
        self._backlog.finish()
        return answer, seconds

    def fill(self, entries):
        draws = random.Random(0)
        words = ["".join(draws.choices("abcdefghijklmnop", k=6)) for _ in range(5000)]
        for _ in range(entries):
            query, *items = (
                " ".join([FILLER, *draws.choices(words, k=count)])
                for count in (8, *[ITEM_WORDS] * ITEMS)
            )
            self.ask(query, items)


def main(entries):
    pairs, buckets = queries(TIMED), {}
    for size in (entries, 10 * entries):
        bucket = buckets[size] = Bucket()
        for text, _ in pairs:
            bucket.ask(text, [f"{text}: the page about it."])
        before = resident_bytes()
        bucket.fill(size - TIMED)
        each = (resident_bytes() - before) / (size - TIMED)
        print(f"{size:,} entries: {each / 1024:.1f} KiB each, results included")
    times = {size: [] for size in buckets}
    wrong = dict.fromkeys(buckets, 0)
    for text, rewording in pairs:  # in turn, so that a drift in the machine's speed affects both
        for size, bucket in buckets.items():
            # With a word that the guard is unsure of, so that the result is checked.
            answer, seconds = bucket.ask(f"{rewording} page")
            if answer:
                times[size].append(seconds)
                wrong[size] += not answer[0].startswith(text)
    for size, seconds in times.items():
        print(
            f"{size:,} entries: {len(seconds)} hits, {wrong[size]} wrong, median "
            f"{median(seconds) * 1000:.2f} ms, {median(seconds) / median(times[entries]):.2f} times"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="?", type=int, default=2000)
    main(parser.parse_args().entries)
