"""What programs may depend on. A release may add to these lists, and never take from them."""

import importlib
import inspect

import pytest
import typer

import semcache
from semcache.cli.main import app
from semcache.ledger import Account
from semcache.operating.listing import EntryInfo
from semcache.options import Options
from semcache.policy import Policy, ReadIf

EXPORTS = """Adaptive Cache ConfigError Event IdempotencyError IdentityError InputError ModelError
    Semantic SemcacheError Session StoreError"""

# Parameters in order. Those after the star can only be given by name.
SIGNATURES = {
    "Cache": "store, *, clock, on_event, **options",
    "Cache.from_config": "path, **overrides",
    "Cache.read": "*misplaced, name, identity, **policy",
    "Cache.write": "*misplaced, name, identity, **policy",
    "Cache.workflow": "*misplaced, name, identity, **policy",
    "Cache.declare": "name, **policy",
    "Cache.wrap": "function, *, name, ignore, identity",
    "Cache.policy": "name",
    "Cache.call": "name, arguments, execute, *, cache_if, idempotency_key",
    "Cache.acall": "name, arguments, execute, *, cache_if, idempotency_key",
    "Cache.plan": "steps, execute",
    "Cache.aplan": "steps, execute",
    "Cache.session": "*, tenant, user, vary, id, lend",
    "Cache.bind": "function",
    "Cache.stream": "items",
    "Cache.invalidate": "*paths, tenant",
    "Cache.ainvalidate": "*paths, tenant",
    "Cache.refresh": "",
    "Cache.resolve": "tool, key, *, applied, result",
    "Cache.aresolve": "tool, key, *, applied, result",
    "Cache.purge": "*, tenant, user, tool, resource",
    "Cache.entries": "*, tenant, user, tool, resource, results",
    "Cache.aentries": "*, tenant, user, tool, resource, results",
    "Cache.disable": "tool, semantic",
    "Cache.adisable": "tool, semantic",
    "Cache.enable": "tool, semantic",
    "Cache.aenable": "tool, semantic",
    "Cache.depend": "*paths",
    "Cache.adepend": "*paths",
    "Cache.transaction": "",
    "Cache.is_read": "name, arguments",
    "Cache.register_type": "cls, encode, decode",
    "Cache.load_models": "*, wait",
    "Cache.set_semantic": "tool, enabled",
    "Cache.report_wrong": "event",
    "Cache.areport_wrong": "event",
    "Cache.judges": "",
    "Cache.save_judge": "tool, path",
    "Cache.on_event": "hook",
    "Cache.stats": "",
    "Cache.close": "",
    "Session.report": "*, success",
    "evaluation.calibrate:calibrate": "pairs, semantic, *, max_error, confidence, progress",
    "evaluation.calibrate:calibrate_trace": (
        "trace, config, *, tool, max_error, confidence, progress"
    ),
    "evaluation.check:check": "config, trace",
    "evaluation.suggest:suggest": "trace, config, *, read, write",
    "evaluation.replay:replay": (
        "trace, config, *, semantic, baselines, latency, yearly_calls, progress"
    ),
    "integrations.fastmcp:SemcacheMiddleware": "cache, *, identity, ignore_meta",
    "integrations.langchain:SemcacheMiddleware": "cache, *, identity",
    "integrations.openai_agents:cached": "cache, *, identity, name",
    "integrations.openai_agents:cache_tools": "agent, cache, *, identity",
    "integrations.otel:instrument": "cache, *, tracer_provider, meter_provider",
    "integrations.prometheus:SemcacheCollector": "*caches, registry",
    "integrations.pydantic_ai:CachedToolset": "wrapped, cache, identity",
    "integrations.pydantic_ai:SemcacheCapability": "cache, identity",
}

KEYS = {
    Options: (
        "ignore_settings "
        "namespace tenant user categories max_bytes max_entry_bytes max_vectors shadow "
        "shadow_pairs explain record_data seed lease grace flight_timeout prefix store_timeout "
        "on_outage idempotency_store idempotency_ttl timezone audit record record_results "
        "idempotency_may_forget autocommit record_max_bytes"
    ),
    Policy: (
        "version cost ignore instance_key ttl category jitter adaptive refresh_ahead scope reads "
        "cache_if semantic shadow writes idempotency_key audit probe files stale_if_error read_if "
        "refresh_if limit"
    ),
    semcache.Semantic: (
        "fields threshold guard shadow model device calibrated_on verifier verifier_timeout "
        "max_error confidence candidate_threshold same_result judge keywords synonyms search items"
    ),
    semcache.Adaptive: "min_ttl max_ttl stale_share",
    semcache.Event: (
        "tool outcome reason version key tier fetched_at fetch_seconds ttl_remaining staleness "
        "cost approximate duration overhead similarity source not_stored right error explanation "
        "arguments result resource written_by"
    ),
    Account: (
        "calls exact_hits semantic_hits workflow_hits aging_hits misses bypasses writes "
        "shadow_hits shadow_wrong reported_wrong seconds_saved cost_saved overhead_seconds "
        "invalidated invalidated_by tasks_succeeded tasks_failed audits audits_stale"
    ),
    EntryInfo: "key tool tenant user age ttl_remaining size valid resources result",
    ReadIf: "argument one_of not_matches sql dialect stateless",
}

FLAGS = {
    "demo": "--json",
    "compare": "--output --latency --force --json",
    "replay": (
        "--config --threshold --search --max-error --verifier --latency --yearly-calls "
        "--save-judge --report --json"
    ),
    "calibrate": (
        "--max-error --confidence --config --tool --model --device --verifier --threshold --write"
        " --check --save-judge --report --json"
    ),
    "models": "--fetch --into --json",
    "suggest": "--output --config --read --write --report --force --json",
    "check": "--config --json",
    "explain": "--config --tool --search --result --json",
    "list": "--tenant --user --tool --resource --results --config --store --namespace --json",
    "disable": "--semantic --all --config --store --namespace --json",
    "enable": "--semantic --all --config --store --namespace --json",
    "stats": "--config --store --namespace --json --report",
    "invalidate": "--tenant --config --store --namespace --json",
    "purge": "--tenant --user --tool --all --config --store --namespace --json --resource",
    "proxy": (
        "--config --tenant --user --server-id --ignore-meta --verbose --record --url --header "
        "--listen"
    ),
    "init": "--output --timeout --url --header",
}


def test_exports():
    assert semcache.__all__ == EXPORTS.split()


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures(name):
    module, _, path = name.rpartition(":")
    found = importlib.import_module(f"semcache.{module}".rstrip("."))
    for part in path.split("."):
        found = getattr(found, part)
    parameters = inspect.signature(found).parameters.values()
    bare = inspect.Signature([inspect.Parameter(p.name, p.kind) for p in parameters])
    listed = [part for part in str(bare)[1:-1].split(", ") if part not in ("self", "")]
    pinned = SIGNATURES[name].replace(",", "").split()
    assert listed[: len(pinned)] == pinned


@pytest.mark.parametrize("owner", KEYS, ids=lambda owner: owner.__name__)
def test_settings_and_fields(owner):
    fields = getattr(owner, "model_fields", None) or owner.__struct_fields__
    assert sorted(fields) == sorted(KEYS[owner].split())


def test_properties():
    cache = semcache.Cache(tenant="acme", user="u42")
    session = cache.current_session
    assert (session.tenant, session.user, session.account.hits) == ("acme", "u42", 0)
    assert (cache.ledger.total, cache.ledger.tools) == (Account(), {})
    assert list(cache.ledger.sessions) == [("acme", session.id)]


def test_command_flags():
    commands = typer.main.get_command(app).commands
    flags = {
        name: sorted(flag for given in command.params for flag in given.opts if flag[0] == "-")
        for name, command in commands.items()
    }
    assert flags == {name: sorted(listed.split()) for name, listed in FLAGS.items()}
