"""A small application for the store tests. Several shops with one `stock` are several workers."""

import asyncio
from collections import Counter

from semcache import Cache
from tests.servers import eventually


class Shop:
    def __init__(self, store, stock=None, mode="sync", **options):
        self.stock = Counter() if stock is None else stock
        self.events, self.mode = [], mode
        self.cache = cache = Cache(store, on_event=self.events.append, **options)
        cache.declare("count", ttl=600, reads=["items/{item}", "public:catalogue"])
        cache.declare("add", writes=["items/{item}"])

    def _call(self, tool, item, tenant, execute):
        with self.cache.session(tenant=tenant, user="ann"):
            if self.mode == "sync":
                return self.cache.call(tool, {"item": item}, execute)
            return asyncio.run(self.cache.acall(tool, {"item": item}, execute))

    def count(self, item="pen", tenant="acme"):
        return self._call("count", item, tenant, lambda: self.stock[tenant, item])

    def add(self, item="pen", tenant="acme", during=lambda: None):
        def execute():
            during()
            self.stock[tenant, item] += 1

        self._call("add", item, tenant, execute)

    def hits(self, item="pen", tenant="acme"):
        """Whether a read is a hit. Either way it must be right."""
        assert self.count(item, tenant) == self.stock[tenant, item]
        return self.events[-1].outcome == "hit"

    def warm(self, item="pen", tenant="acme"):
        eventually(lambda: self.hits(item, tenant))

    def works(self):
        self.warm()
        self.add()
        assert not self.hits()
        self.warm()
        return True
