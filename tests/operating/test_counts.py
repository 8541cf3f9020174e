"""The numbers of a whole service."""

import json
import multiprocessing
import time

from semcache import Cache
from semcache.driver import SYNC, run
from semcache.evaluation.stats import report as service
from semcache.operating import background, counts, summary
from semcache.options import Options
from semcache.stores.opening import open_store
from tests.cli.commands import semcache
from tests.servers import eventually


def opened(url):
    cache = Cache(url, tenant="secret", user="secret", store_timeout=10)
    cache.declare("get", ttl=60, reads=["orders/{id}"], cost=0.5)
    cache.declare("<b>checked", ttl=60, audit=1.0)
    return cache


def reports(cache):
    return run(counts.reports(SYNC, cache._runtime.store, ""))


def test_workers_add_up_with_no_tenants_data(shared_url, tmp_path, monkeypatch):
    monkeypatch.setattr(background, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(background, "REPORT_SECONDS", 0)
    with opened(shared_url) as ended:
        for result in (1, 1, 2):
            ended.call("<b>checked", {}, lambda result=result: result)
        ended.call("get", {"id": "secret"}, int)
        ended.call("invented secret", {}, int)
    with opened(shared_url) as running:
        for _ in range(3):
            running.call("get", {"id": "secret"}, int)
        eventually(lambda: summary.by_tool(reports(running), 0)["get"].calls == 4)
        assert "secret" not in repr(reports(running))
        running.disable("get", semantic=True)
        page = tmp_path / "report.html"
        done = semcache("stats", "--store", shared_url, "--json", "--report", page)
    stats = json.loads(done.stdout)
    get, checked = stats["last_hour"]["get"], stats["last_day"]["<b>checked"]
    assert (get["exact_hit_rate"], get["cost_saved"]) == (0.5, 1.0)
    total = stats["last_hour_total"]
    assert (total["calls"], total["reads"], total["exact_hits"]) == (8, 7, 2)
    assert get["miss_reasons"] == {"not_found": 1, "invalidated": 1}
    assert (checked["exact_audits"], checked["exact_error"]) == (2, 0.5)
    assert [(it["tool"], it["semantic"]) for it in stats["switches"]] == [("get", True)]
    assert "&lt;b&gt;checked" in page.read_text() and "<b>" not in page.read_text()


def test_periods_are_counted_once_and_fall_out_of_the_hour(tmp_path):
    store = open_store(f"sqlite:///{tmp_path}/c.db", Options(), time.time)
    publisher = counts.Publisher("", {})
    for calls, now in (1, 10), (3, 20), (7, 4000), (8, 4010):
        run(publisher.publish(SYNC, store, {"get": {"calls": calls}}, {"get": "serving"}, now))
    found = run(counts.reports(SYNC, store, ""))
    store.close()
    hour, day = (summary.by_tool(found, 4020 - span)["get"] for span in (counts.HOUR, counts.DAY))
    assert (hour.calls, day.calls, hour.judge) == (5, 8, "serving")


def test_a_forked_worker_reports_only_its_own_calls(tmp_path):
    with opened(f"sqlite:///{tmp_path}/c.db") as cache:
        cache.call("get", {"id": 1}, int)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: (cache.call("get", {"id": 1}, int), cache.close())
        )
        child.start(), child.join()
    with opened(f"sqlite:///{tmp_path}/c.db") as cache:
        assert summary.by_tool(reports(cache), 0)["get"].calls == 2


def test_a_report_replaces_neither_the_store_nor_the_config(tmp_path):
    file, config = tmp_path / "c.db", tmp_path / "c.toml"
    config.write_text(f'store = "sqlite:///{file}"')
    with opened(f"sqlite:///{file}") as cache:
        cache.call("get", {"id": 1}, int)
    for taken in (file, config):
        assert "would overwrite" in semcache("stats", "--config", config, "--report", taken).stderr
    assert "All tools" in semcache("stats", "--config", config).stdout


def test_a_day_is_drawn_with_all_that_was_counted(tmp_path):
    each = {"calls": 9, "exact_hits": 6, "audits": 1, "reason:expired": 2, "cost_saved": 1e-5}
    day = [
        counts.Report(str(at), at, at + 1, {"get": each | {"seconds_saved": 900}}, {})
        for at in range(0, counts.DAY, counts.HOUR)
    ]
    assert summary.by_step(day, "get", 2 * counts.HOUR)[0]["calls"] == 18
    service.write_report(tmp_path / "day.html", "", day, [], counts.DAY)
    page = (tmp_path / "day.html").read_text()
    assert page.count("<img") == 6
    assert all(text in page for text in ("6.0 h", "0.00024", "expired 48", "1970-01-02 00:00 UTC"))
