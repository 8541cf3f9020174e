"""Input for mypy, which is never run.

A line that must be refused says so with an ignore comment, and mypy reports any that is unused.
"""

import re
from datetime import UTC, timedelta
from pathlib import Path
from typing import assert_type
from uuid import uuid4

import semcache
from semcache import Adaptive, Cache, Event, Semantic
from semcache.adapters import CallInfo, do_not_store

# Every form that the manual shows is accepted.

events: list[Event] = []
cache = Cache("sqlite:///cache.db", tenant="acme", user=42, on_event=events.append)
Cache(tenant=uuid4(), timezone="Europe/Oslo", record=Path("calls.jsonl"), record_results="hash")
Cache(timezone=UTC, categories={"news": 60, "maps": timedelta(days=1)}, ignore_settings=["HOST"])
Cache.from_config(Path("semcache.toml"), store="memory://", clock=lambda: 0.0, on_outage="refuse")


@cache.read(ttl=60, scope="tenant", reads=["orders/{order_id}"], version=2)
def get_order(order_id: str) -> int:
    return 1


assert_type(get_order("7"), int)
cache.read(ttl=timedelta(minutes=5), reads="orders", ignore=("trace",), files={"path"})
cache.read(ttl=lambda job: 3600 if job["done"] else None, cache_if=lambda result: result["ok"])
cache.read(category="weather", cache_if={"not_matches": "^Sorry"}, refresh_if={"max_age": 0})
cache.read(ttl=60, cache_if={"matches": re.compile("ok")}, probe=lambda given: given["url"])
cache.read(ttl=60, adaptive=Adaptive(min_ttl=10, max_ttl=timedelta(days=1)), stale_if_error=600)
cache.read(ttl=60, adaptive={"min_ttl": 10, "max_ttl": 600, "stale_share": 0.01})
cache.read(ttl=60, limit="top_k", semantic=Semantic("query", search=True, items="hits.body"))
cache.read(ttl=60, semantic={"fields": ["query"], "same_result": {"overlap": 0.8}})
cache.read(ttl=60, read_if={"argument": "method", "one_of": ["GET"]}, writes=["site"])
cache.read(ttl=60, read_if={"sql": "query", "dialect": "mysql"}, idempotency_key="request_id")
cache.read(ttl=60, read_if=lambda given: given["dry_run"], identity=lambda given: given["who"])
cache.write(writes=[], idempotency_key=lambda given: given["id"], instance_key="url", name="put")
cache.workflow(ttl=60, scope="session", reads=["rates"])
cache.declare("ask", ttl=60, semantic=Semantic(fields=["q"], max_error=0.05, judge=Path("j.json")))
cache.declare("think", writes=[])
Semantic("q", synonyms=[["k8s", "kubernetes"]], verifier="nli", same_result="relevance")
Semantic("q", verifier=lambda a, b: a == b, same_result=lambda cached, fresh: cached == fresh)
CallInfo(bypass="human_input")

# A misspelt name.

semcache.Cach()  # type: ignore[attr-defined]
Cache(tennant="acme")  # type: ignore[call-arg]
Cache.from_config("semcache.toml", namespase="shop")  # type: ignore[call-arg]
cache.read(tll=60)  # type: ignore[call-overload]
cache.write(write=["orders"])  # type: ignore[call-arg]
cache.workflow(tll=60)  # type: ignore[call-arg]
cache.declare("get", tll=60)  # type: ignore[call-arg]
cache.declare("get", semantic={"fields": "q", "treshold": 0.9})  # type: ignore[arg-type]
Semantic("q", treshold=0.9)  # type: ignore[call-arg]
Adaptive(min_ttl=1, max_ttl=2, stale=0.1)  # type: ignore[call-arg]

# A wrong or missing value.

Cache(on_outage="fail")  # type: ignore[arg-type]
cache.read(ttl=60, scope="users")  # type: ignore[call-overload]
cache.read(ttl="60")  # type: ignore[call-overload]
cache.declare("get", ttl=60, scope="global")  # type: ignore[arg-type]
Adaptive(min_ttl=1)  # type: ignore[call-arg]

# A setting for another kind of tool.

cache.read(ttl=60, writes=["orders"])  # type: ignore[call-overload]
cache.write(ttl=60)  # type: ignore[call-arg]
cache.workflow(semantic=Semantic("q"))  # type: ignore[call-arg]

# An unknown reason code.

do_not_store("human_inputs")  # type: ignore[arg-type]
assert events[0].reason != "expird"  # type: ignore[comparison-overlap]
