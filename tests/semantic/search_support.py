"""A small help centre with a keyword search, behind a cache in search mode."""

import time

from semcache import Semantic
from semcache.semantic.models.embedders import load_embedder
from semcache.semantic.words import topic_words
from tests.harness import Harness

PAGES = {
    "Reset a password": "If you forgot your password and can't log in, request a reset link.",
    "Delete an account": "Close your account for good under Settings. We erase your data.",
    "Refunds": "Return an item within thirty days to get your money back.",
    "Shipping times": "Parcels arrive in three to five days. Express delivery takes one.",
    "Invoices": "Download the invoice or receipt of each order as a PDF under Billing.",
}
PASSWORD, REWORDED = "How do I reset my password?", "forgot password, need a reset link to log in"


def retrieve(query, top_k=2):
    def shared(title):
        return len(set(topic_words(query)) & set(topic_words(f"{title} {PAGES[title]}")))

    best = sorted(PAGES, key=shared, reverse=True)[:top_k]
    return [{"title": title, "text": PAGES[title], "score": len(query)} for title in best]


class Counting:
    """The default model, noting what it embeds."""

    def __init__(self):
        self._model, self.texts = load_embedder(), []
        self.fingerprint = self._model.signature

    def embed(self, text):
        self.texts.append(text)
        return self._model.embed(text)


class Desk(Harness):
    def __init__(self, mode, store=None, *, semantic=(), policy=(), **options):
        super().__init__(
            mode, store, **{"explain": True, "seed": 0, "store_timeout": 10, **options}
        )
        settings = Semantic("query", search=True, **dict(semantic))
        policy = {"ttl": 3600, "scope": "tenant", "reads": ["docs"], **dict(policy)}
        self.cache.declare("search", semantic=settings, **policy)

    async def search(self, query, result=None, *, session=None, tenant="acme", user="ann", **more):
        """Each call is in a session of its own, unless it names one."""
        result = retrieve(query, **more) if result is None else result
        with self.cache.session(tenant=tenant, user=user, id=session):
            return await self.call("search", {"query": query, **more}, result)

    @property
    def buckets(self):
        return self.cache._runtime.semantic._neighbours.buckets

    def settle(self):
        """Wait until every item has been embedded and shared."""
        backlog = self.cache._runtime.semantic.backlog
        while self.buckets.has_unfinished or backlog._loop.active:
            backlog.wake()
            time.sleep(0.001)
