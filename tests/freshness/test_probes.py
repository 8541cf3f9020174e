"""Changes that nobody reports."""

import contextlib
import os
import sqlite3
import subprocess
import sys

import pytest

from semcache import Semantic
from semcache.freshness import files


@pytest.fixture(params=["plain", "async"])
def probe(request):
    def plain(arguments):
        return probe.versions[arguments["id"]]

    async def awaited(arguments):
        return plain(arguments)

    probe = plain if request.param == "plain" else awaited
    probe.versions = {1: "a"}
    return probe


async def test_another_version_is_a_miss_for_a_tool_and_its_workflow(stored_app, probe):
    app = stored_app
    app.cache.declare("get", ttl=60, probe=probe)

    @app.workflow()
    async def flow():
        return await app.call("get", {"id": 1}, probe.versions.get(1))

    assert [await flow(), await flow(), app.last.tier] == ["a", "a", "workflow"]
    probe.versions[1] = "b"
    assert await flow() == "b"
    assert [event.reason for event in app.events[-2:]] == ["probe_changed"] * 2
    probe.versions.clear()
    assert await flow() is None
    assert (app.events[-2].reason, app.events[-2].not_stored) == ("probe_failed", "probe_failed")


async def test_it_is_taken_before_the_fetch(app, probe):
    @app.read(probe=probe)
    async def get(id):
        seen, probe.versions[1] = probe.versions[1], "b"
        return seen

    assert [await get(1), await get(1), await get(1), len(app.runs)] == ["a", "b", "b", 2]


async def test_a_semantic_hit_checks_its_sources(app):
    versions = {"how do I reset my password": 1, "How do I reset my password?": 1}
    first, second = ({"q": text} for text in versions)
    app.cache.declare("ask", ttl=60, semantic=Semantic("q"), probe=lambda a: versions[a["q"]])
    await app.call("ask", first, "old")
    assert await app.call("ask", second, "new") == "old"
    versions[first["q"]] = 2
    assert await app.call("ask", second, "new") == "new"


async def test_an_ignored_argument_is_not_stored_for_a_workflow(app):
    app.cache.declare("get", ttl=60, ignore=["token"], probe=lambda given: given["token"])

    @app.workflow()
    async def flow():
        await app.call("get", {"token": "secret"})

    await flow()
    assert app.last.not_stored == "nested_uncacheable"


async def test_a_workflow_is_not_stored_if_a_step_changed_what_its_probe_needs(app):
    @app.read(probe=lambda given: given["ids"])
    async def get(ids):
        ids.clear()

    @app.workflow()
    async def flow():
        await get([1])

    await flow()
    assert app.last.not_stored == "nested_uncacheable"


def same_size_and_time(folder):
    before = (folder / "d/a").stat()
    (folder / "d/a").write_text("2")
    os.utime(folder / "d/a", ns=(before.st_atime_ns, before.st_mtime_ns))


def relink(folder):
    (folder / "link").unlink()
    (folder / "link").symlink_to(folder / "other")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("d/a", same_size_and_time),
        ("link", same_size_and_time),
        ("", same_size_and_time),
        ("link", relink),
        ("d/a", lambda folder: (folder / "d/a").unlink()),
        ("d", lambda folder: (folder / "d/b").touch()),
        ("d/b", lambda folder: (folder / "d/b").touch()),
    ],
)
async def test_files(app, tmp_path, name, change):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a").write_text("1"), (tmp_path / "other").write_text("1")
    (tmp_path / "link").symlink_to(tmp_path / "d/a")
    app.cache.declare("read", ttl=60, files=["paths"])
    arguments = {"paths": [str(tmp_path / "other"), tmp_path / name]}
    assert [await app.call("read", arguments, n) for n in (1, 2)] == [1, 1]
    change(tmp_path)
    assert (await app.call("read", arguments, 3), app.last.reason) == (3, "probe_changed")


def test_a_rewrite_within_one_tick_of_the_file_systems_clock(tmp_path, monkeypatch):
    path = tmp_path / "a"
    path.write_text("1")
    status = path.stat()
    monkeypatch.setattr(files, "_status", lambda path: status)
    before = files.version([path], status.st_ctime)
    path.write_text("2")
    assert files.version([path], status.st_ctime) not in (before, None)


@pytest.mark.parametrize(
    "path", [None, "no/such/relative", "/no/such/folder/a", "/dev/null", "/*.txt", 7]
)
async def test_a_path_that_cannot_be_watched_is_not_cached(app, path):
    app.cache.declare("read", ttl=60, files=["path"])
    await app.call("read", {"path": path})
    assert app.last.not_stored == "probe_failed"


@pytest.mark.parametrize(
    ("asked", "saved"),
    [
        ("r\u00e9sum\u00e9.txt", "re\u0301sume\u0301.txt"),
        ("re\u0301sume\u0301", "r\u00e9sum\u00e9/a.txt"),
        ("at 9 PM.png", "at 9\u202fPM.png"),
        ("readme", "README.md"),
    ],
)
async def test_a_file_that_the_tool_may_find_under_a_like_name(app, tmp_path, asked, saved):
    (file := tmp_path / saved).parent.mkdir(exist_ok=True)
    file.write_text("1")
    app.cache.declare("read", ttl=60, files=["path"])
    arguments = {"path": str(tmp_path / asked)}
    assert [await app.call("read", arguments, n) for n in (1, 2)] == [1, 1]
    file.write_text("2")
    assert await app.call("read", arguments, 3) == 3


@pytest.mark.parametrize("name", ["shop.db", "shop"])
@pytest.mark.parametrize("journal", ["wal", "delete", "persist"])
async def test_each_commit_to_a_database_is_seen(app, tmp_path, monkeypatch, name, journal):
    monkeypatch.setattr(files, "RECENT", 600)

    @app.read(files=["path"])
    async def stock(path):
        with contextlib.closing(sqlite3.connect(path)) as reader:
            return reader.execute("SELECT n FROM stock").fetchone()[0]

    with contextlib.closing(sqlite3.connect(tmp_path / name, isolation_level=None)) as writer:
        writer.executescript(f"PRAGMA journal_mode={journal}; CREATE TABLE stock AS SELECT 0 AS n")
        for n in 1, 2, 3:
            writer.execute("UPDATE stock SET n = ?", [n])
            assert [await stock(tmp_path / name) for _ in range(2)] == [n, n]
    assert len(app.runs) == 3


def test_watching_a_database_leaves_this_processs_locks_in_place(tmp_path):
    path = tmp_path / "shop.db"
    intruder = (
        f"import sqlite3; sqlite3.connect({str(path)!r}, timeout=0).execute('BEGIN IMMEDIATE')"
    )
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode=wal; CREATE TABLE t (n); BEGIN IMMEDIATE")
        assert files.version([path, tmp_path], path.stat().st_mtime)
        done = subprocess.run([sys.executable, "-c", intruder], capture_output=True, text=True)
    assert "database is locked" in done.stderr
