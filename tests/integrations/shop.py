"""The tools and the script that every framework's adapter is put through."""

import json
from dataclasses import dataclass

from pydantic import Field

from semcache import Cache, Semantic


@dataclass
class Caller:
    tenant: str


def identity(caller):
    return {"tenant": caller.tenant, "user": "u"}


class Shop:
    def __init__(self, folder=None, **options):
        self.status, self.runs, self.down = "open", [], True
        self.cache = Cache(idempotency_store=folder and f"sqlite:///{folder}/keys.db", **options)
        self.cache.declare("pay", idempotency_key="key")
        self.cache.declare("get_order", ttl=60, reads=["orders/{order_id}"])
        self.cache.declare("search", ttl=60, reads=[], semantic=Semantic("query"))
        self.cache.declare("flaky", ttl=60)
        self.cache.declare("close_order", writes=["orders/{order_id}"])

    def tools(self, error):
        def get_order(order_id: str, verbose: bool = False) -> str:
            """Look up an order."""
            self.runs.append("get_order")
            return self.status

        def search(query: str) -> str:
            """Search the help pages."""
            self.runs.append("search")
            return "See Settings."

        def flaky() -> str:
            """Fail once."""
            self.runs.append("flaky")
            down, self.down = self.down, False
            if down:
                raise error("down")
            return "up"

        def close_order(order_id: str) -> str:
            """Close an order."""
            self.runs.append("close_order")
            self.status = "closed"
            return "done"

        return [get_order, search, flaky, close_order]


GET = ("get_order", {"order_id": "7"})
PAY = ("pay", {"key": "k"})
SCRIPT = [
    GET,
    ("get_order", {"order_id": "7", "verbose": False}),
    ("search", {"query": "how do I reset my password"}),
    ("search", {"query": "Please, how can I reset my password?"}),
    ("close_order", {"order_id": "7"}),
    GET,
    *[("flaky", {})] * 3,
]


async def check_adapter(converse):
    """`converse(shop, cached, tenant, calls)` runs an agent, and gives what its model was sent."""
    shop = Shop()
    messages = await converse(shop, True, "acme", SCRIPT)
    assert shop.runs == ["get_order", "search", "close_order", "get_order", "flaky", "flaky"]
    assert messages == await converse(Shop(), False, "acme", SCRIPT)
    assert "closed" in repr(messages)
    shop.runs.clear()
    await converse(shop, True, "acme", [GET])
    assert shop.runs == []
    await converse(shop, True, "globex", [GET])
    assert shop.runs == ["get_order"]


async def check_keys(returned):
    """A call is keyed by what its tool gets, and namesakes share nothing."""
    shop, days = Shop(), iter("aabb")

    def flaky(count: int, day: str = Field(default_factory=lambda: next(days))) -> str:
        return day

    def answering(text):
        def flaky() -> str:
            return text

        return flaky

    calls = [("flaky", {"count": count}) for count in (7, "07", 7, 7)]
    assert await returned(shop, calls, flaky) == list("aabb")
    assert shop.cache.ledger.total.hits == 2
    for text in "abab":
        assert await returned(shop, [("flaky", {})], answering(text)) == [text]
    assert shop.cache.ledger.total.hits == 4


async def check_what_calls_say(returned, error, folder):
    """`returned(shop, calls, *functions)` runs an agent. For `read_if`, results and traces."""
    shop = Shop(record=folder / "trace.jsonl")
    paths = {"reads": ["customers/{id}"], "writes": ["customers/{@result.customer}"]}
    shop.cache.declare("http", ttl=60, read_if={"argument": "method", "one_of": ["GET"]}, **paths)

    def http(id: str, method: str = "GET") -> dict:
        """Send a request."""
        shop.runs.append(f"{method} {id}")
        if method == "FAIL":
            raise error('{"customer": "a"}')
        return {"customer": "a"}

    def undeclared() -> str:
        """Do something."""
        return "done"

    reads = [("http", {"id": "a"}), ("http", {"id": "b"})]
    calls = [*reads, ("http", {"id": "x", "method": "POST"}), *reads]
    calls += [("http", {"id": "x", "method": "FAIL"}), reads[1], ("undeclared", {})]
    await returned(shop, calls, http, undeclared)
    assert shop.runs == ["GET a", "GET b", "POST x", "GET a", "FAIL x", "GET b"]
    lines = [json.loads(line) for line in (folder / "trace.jsonl").read_text().splitlines()]
    assert [line["tool"] for line in lines] == [name for name, _ in calls]
    assert [index for index, line in enumerate(lines) if line.get("error")] == [5]
    assert lines[2]["result"] in ({"customer": "a"}, '{"customer": "a"}')
    assert lines[-1]["result"] == "done"
