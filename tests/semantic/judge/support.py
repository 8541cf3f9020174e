"""A made-up tool whose questions have many wordings, and a cheap embedder with word vectors."""

import random
import zlib
from functools import cache

import numpy as np

from semcache import Cache, Semantic
from semcache.semantic.models.embedding import Embedding, unit

# The guard doesn't know that these are harmless, so only a judge can serve them.
OPENINGS = ("latest", "official", "full", "detailed", "complete", "typical", "standard", "internal")
METRICS = ("revenue", "churn", "margin", "backlog")


@cache
def _vector(word):
    return unit(np.random.default_rng(zlib.crc32(word.encode())).standard_normal(96))


class Words:
    def __init__(self, fingerprint="words"):
        self.fingerprint = fingerprint
        self.embedded = 0

    def embed(self, text):
        self.embedded += 1
        words = tuple(text.lower().split())
        tokens = np.stack([_vector(word) for word in words])
        return Embedding(unit(tokens.sum(axis=0)), tokens, words)


def name(number):
    return "".join(random.Random(number).choices("bdfgklmnprtvz", k=4)) + "o"


def question(team, metric="revenue", opening="latest"):
    return f"{opening} {metric} report {name(team)} {name(team + 10_000)} division"


def truth(text):
    """Everything but the opening matters."""
    return f"#{zlib.crc32(' '.join(text.lower().split()[1:]).encode())}"


def questions(count, start=0):
    """Distinct questions, eight about each team: half reword another, and half look alike."""
    draws, asked = random.Random(start), []
    for team in range(start, start + count // 8):
        for metric in draws.sample(METRICS, 2):
            asked += [question(team, metric, opening) for opening in draws.sample(OPENINGS, 4)]
    return asked


class App:
    def __init__(self, store=None, *, options=(), **semantic):
        self.now, self.events = 0.0, []
        options = {"seed": 1, "tenant": "acme", "user": "ann", **dict(options)}
        self.cache = Cache(store, clock=lambda: self.now, on_event=self.events.append, **options)
        self.settings = Semantic("q", **{"model": Words(), "max_error": 0.05, **semantic})
        self.cache.declare("ask", ttl=1000, scope="tenant", reads=["data"], semantic=self.settings)

    def ask(self, text, tool=truth):
        return self.cache.call("ask", {"q": text}, lambda: tool(text))

    def play(self, texts, tool=truth, tenant="acme"):
        """The right and the wrong semantic hits."""
        outcomes = []
        with self.cache.session(tenant=tenant, user="ann"):
            for text in texts:
                fresh = tool(text)
                answer = self.ask(text, lambda _, fresh=fresh: fresh)
                if self.last.tier == "semantic" and self.last.outcome == "hit":
                    outcomes.append(answer == fresh)
        return outcomes.count(True), outcomes.count(False)

    @property
    def last(self):
        return self.events[-1]

    @property
    def status(self):
        return self.cache.judges()["ask"]

    @property
    def notices(self):
        return [event.reason for event in self.events if event.outcome == "notice"]


def trained(*args, **settings):
    app = App(*args, **settings)
    app.play(questions(160))
    assert app.status.state == "serving"
    return app
