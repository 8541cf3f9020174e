from semcache import Cache


class Rig:
    """A cache on a clock that the test moves, with one read tool over `values`."""

    def __init__(self, store=None, options=None, **policy):
        self.now, self.events, self.values, self.fetches = 1000.0, [], {}, 0
        self.cache = Cache(
            store,
            clock=lambda: self.now,
            on_event=self.events.append,
            **{"tenant": "acme", "user": "ada", "seed": 1, **(options or {})},
        )
        self.read = self.cache.read(name="read", reads=["things/{key}"], **policy)(self._fetch)

    def _fetch(self, key="a"):
        self.fetches += 1
        return self.values.get(key, 0)

    def lifetime(self, key="a"):
        """Read a key that must miss, and give the new entry's lifetime."""
        self.read(key)
        assert self.events[-1].outcome == "miss"
        return self.events[-1].ttl_remaining
