"""A cache with one semantic tool, over an embedder whose similarities a test can set."""

import math
import time
import zlib

import numpy as np

from semcache import Cache, Semantic

DIMENSIONS = 64


def direction(name):
    vector = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(DIMENSIONS)
    return vector / np.linalg.norm(vector)


class Angles:
    """Embeds "TOPIC DEGREES ...". Within a topic, similarity is the cosine of the angle between."""

    def __init__(self, fingerprint="angles"):
        self.fingerprint = fingerprint
        self.texts = []

    def embed(self, text):
        self.texts.append(text)
        topic, degrees, *_ = text.split()
        if not degrees.isdigit():
            return None
        first, other = direction(topic), direction(topic + "'")
        second = other - first * (first @ other)
        angle = math.radians(int(degrees))
        return first * math.cos(angle) + second / np.linalg.norm(second) * math.sin(angle)


class Worker:
    """One cache. Its tool returns the text that it was run with."""

    def __init__(self, store=None, *, fields=("q",), semantic=(), policy=(), **options):
        self.now, self.events, self.embedder = 1000.0, [], Angles()
        options = {"tenant": "acme", "user": "ann", "explain": True, **options}
        self.cache = Cache(store, clock=lambda: self.now, on_event=self.events.append, **options)
        settings = Semantic(*fields, **{"model": self.embedder, "guard": False, **dict(semantic)})
        policy = {"ttl": 100, "scope": "tenant", "semantic": settings, **dict(policy)}
        self.cache.declare("find", **policy)

    def find(self, q, seconds=0, **others):
        def tool():
            if seconds:
                time.sleep(seconds)
            return q

        return self.cache.call("find", {"q": q, **others}, tool)

    async def afind(self, q, **others):
        return await self.cache.acall("find", {"q": q, **others}, lambda: q)

    @property
    def last(self):
        return self.events[-1]

    @property
    def buckets(self):
        return self.cache._runtime.semantic._neighbours.buckets


def settled(worker):
    """Wait until every neighbour has its terms and its vector."""
    deadline = time.monotonic() + 30
    while any(each.terms is None or not each.vector for each in list(worker.buckets._all)):
        assert time.monotonic() < deadline
        time.sleep(0.005)


def caller(worker, is_async):
    """`worker.find` under either driver, as a coroutine function."""

    async def find(q, **others):
        return await worker.afind(q, **others) if is_async else worker.find(q, **others)

    return find
