"""Short runs of the history check in benchmarks/consistency/history.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import binary

# Few items and many writes, so that a short run has many races.
CONTENDED = "--skew 100 --write-share 0.15"


def check(arguments):
    binary()
    command = [sys.executable, "-m", "benchmarks.consistency.history", *arguments.split()]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ended.stdout, ended.stderr
    return json.loads(ended.stdout)


@pytest.mark.parametrize("store", ["redis", "cluster"])
def test_no_stale_or_foreign_result_through_every_fault(store):
    report = check(f"--store {store} --operations 4000 --write-share 0.06 --kill-share 0.05")
    assert (report["stale"], report["foreign"]) == (0, 0)
    assert report["hits"] > 200
    assert report["killed_writes"] > 0
    assert report["faults"]["restarts"] > 0


@pytest.mark.parametrize("store", ["redis", "sqlite"])
def test_none_under_contention(store):
    report = check(f"--store {store} --operations 1500 --calm {CONTENDED} --kill-share 0.02")
    assert (report["stale"], report["foreign"]) == (0, 0)
    assert report["hits"] > 0


def test_none_while_expired_entries_stand_in_for_errors():
    # With no faults or dead writers, which can keep a short run from ever serving one.
    report = check("--store redis --operations 6000 --calm --kill-share 0")
    assert (report["stale"], report["foreign"]) == (0, 0)
    assert report["served_on_error"] > 0


CONTROLS = {
    "leases": f"{CONTENDED} --kill-share 0.1",
    # Spread out, or other dead writers' leases would hide what this one lacks.
    "suspension": "--write-share 0.05 --kill-share 0.2",
    **dict.fromkeys(
        ["stamps", "depend", "read_if", "probes", "stale_if_error", "transactions"],
        f"{CONTENDED} --kill-share 0",
    ),
}


@pytest.mark.parametrize("part", CONTROLS)
def test_the_check_finds_stale_results_without(part):
    # The race is up to the scheduler. It usually comes within a thousand operations.
    report = check(f"--disable {part} --operations 50000 --stop-at-first --calm {CONTROLS[part]}")
    assert report["stale"] > 0
