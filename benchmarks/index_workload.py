"""One bucket of a steady size on the real model: each insert lets one old entry expire."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

from benchmarks.index_texts import queries
from semcache import Cache, Semantic
from semcache.semantic.index.buckets import Neighbour
from semcache.semantic.matcher import Matcher

SPARE = 20_000  # texts for the inserts that follow the fill


class Workload:
    def __init__(self, size):
        self.size, self.now, self.event = size, 0, None
        self.pairs = queries(size + SPARE)
        self.settings = Semantic("query")
        self.matcher = Matcher(self.settings)
        self.cache = Cache(tenant="acme", user="ann", clock=lambda: self.now, max_bytes=2**31)
        self.cache.on_event(lambda event: setattr(self, "event", event))
        self.cache.declare("search", ttl=size, semantic=self.settings)
        self.buckets = self.cache._runtime.semantic._neighbours.buckets
        self._random = random.Random(0)
        self._fill()

    def _fill(self):
        """Store what the misses would, without the search that each would make first."""
        self.ask(self.pairs[0][0])
        first = self.buckets.sample()
        self.address = first.address
        texts = [text for text, _ in self.pairs[1 : self.size]]
        self.cache.set_semantic("search", False)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for text, vector in zip(texts, pool.map(self.embed, texts), strict=True):
                self.now += 1
                self.ask(text)
                known = (text,), vector, self.now + self.size, first.owner
                new = Neighbour(self.event.key, *known, self.matcher.digest((text,)))
                self.buckets.add(self.address, new)
        self.cache.set_semantic("search", True)

    def embed(self, text):
        return self.matcher.embed(text).vector.tobytes()

    def ask(self, text):
        return self.cache.call("search", {"query": text}, lambda: text)

    async def aask(self, text):
        return await self.cache.acall("search", {"query": text}, lambda: text)

    def next_text(self):
        """Move the clock on, and give a text that has never been asked."""
        self.now += 1
        return self.pairs[self.now][0]

    def live_pair(self):
        """A stored text that is not about to expire, and its rewording."""
        return self.pairs[self.now - self._random.randrange(self.size * 9 // 10)]
