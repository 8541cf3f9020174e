"""An old entry that a write could pass by misses, and every other one still hits."""

import shutil

import pytest

from tests.compatibility.stored_slashes import FOLDER, LONG, link, opened, page, plan
from tests.compatibility.test_stored import adopt
from tests.servers import PATIENT, Server

LATER = ["0.2", "unreleased"]


@pytest.fixture(params=["sqlite", "redis"])
def cache(request, tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "copy")
    if request.param == "sqlite":
        with opened(f"sqlite:///{folder}/slashes.sqlite") as cache:
            yield cache
        return
    with Server(folder, f'dir "{folder}"') as server:
        adopt(server.client)
        with opened(server.url + PATIENT) as cache:
            yield cache


def test_safe_entries_hit_until_they_are_invalidated(cache):
    assert page(cache, "0.1", "new") == "old"
    for version in LATER:
        hits = cache.ledger.total.workflow_hits
        assert plan(cache, "0.1", version, "new") == "old"
        assert plan(cache, f"{version}/a", version, "new") == "old"
        assert cache.ledger.total.workflow_hits == hits + 2
        for value in (version, f"{version}/a", f"{version}/{LONG}", f"{version}-{LONG}"):
            assert page(cache, value, "new") == "old"
        for value in (f"{version}/a", f"{version}/{LONG}"):
            cache.invalidate(f"pages/{value}")
            assert page(cache, value, "new") == "new"
        assert link(cache, f"links/{version}/a", "new") == "old"


def test_no_old_entry_escapes_an_invalidation(cache):
    for value in ("0.1/a", f"0.1/{LONG}"):
        cache.invalidate(f"pages/{value}")
        for version in LATER:
            assert plan(cache, value, version, "new") == "new"
        assert page(cache, value, "newer") == "new"  # as a step of those plans stored it
    for version in LATER:
        cache.invalidate(f"links/{version}/b")
        assert link(cache, f"links/{version}%2Fb", "new") == "new"


def test_an_unsafe_entry_misses_only_once(cache):
    for value in ("0.1/a", f"0.1/{LONG}"):
        assert [plan(cache, value, "0.2", answer) for answer in ("new", "newer")] == ["new"] * 2
    assert cache.ledger.total.workflow_hits == 2


def test_a_purge_by_resource_erases_an_unsafe_entry(cache):
    cache.purge(resource="pages/0.1/a")
    left = [path for entry in cache.entries() for path in entry.resources]
    assert "pages/0.1/a" not in left
    assert "pages/0.2/a" in left


def test_no_old_plan_outlives_a_disabled_step(cache):
    cache.disable("page")
    for version in ("0.1", *LATER):
        assert plan(cache, "0.1", version, "new") == "new"
