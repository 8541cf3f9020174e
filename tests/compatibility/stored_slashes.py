"""Makes `slashes/`: one SQLite file and one Redis snapshot that three versions have filled in turn.

Their entries read resources whose values contain slashes, which only side trees can invalidate.
The folder is never made again, but this is how it was, in a checkout with its history:

    python -m tests.compatibility.stored_slashes
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from semcache import Cache

FOLDER = Path(__file__).parent / "slashes"
COMMITS = {"0.1": "c06e55b", "0.2": "83248a5", "unreleased": "67faf57"}
LONG = "x" * 70  # a token's name has only the hash of a value this long


def opened(url):
    cache = Cache(url, clock=lambda: 1_800_000_000.0, tenant="acme", user="ann")
    cache.declare("page", ttl=3e9, reads=["pages/{url}"])
    cache.declare("link", ttl=3e9, reads=[])
    cache.declare("note", ttl=3e9, reads=[])
    return cache


def page(cache, url, answer):
    return cache.call("page", {"url": url}, lambda: answer)


def link(cache, path, answer):
    """A read that names its resource as text."""
    return cache.call("link", {"path": path}, lambda: cache.depend(path) or answer)


def plan(cache, url, version, answer):
    """A workflow that is built on a page. Each version stores its own."""
    steps = [("page", {"url": url}), ("note", {"version": version})]
    return cache.plan(steps, lambda *step: answer)[0]


def fill(url, version):
    with opened(url) as cache:
        for value in (version, f"{version}/a", f"{version}/{LONG}", f"{version}-{LONG}"):
            page(cache, value, "old")
        plan(cache, "0.1", version, "old")
        if version != "0.1":
            for value in ("0.1/a", f"0.1/{LONG}", f"{version}/a"):
                assert plan(cache, value, version, "old") == "old"
            link(cache, f"links/{version}/a", "old")
            link(cache, f"links/{version}%2Fb", "old")


def make():
    # Imported here, since the earlier versions run this file without the rest of the tests.
    from tests.compatibility.stored import save_snapshot
    from tests.servers import PATIENT, Server

    FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as server:
        for version, commit in COMMITS.items():
            (code := Path(scratch, version)).mkdir()
            archive = subprocess.check_output(["git", "archive", commit, "semcache"])
            subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
            for url in (f"sqlite:///{FOLDER}/slashes.sqlite", server.url + PATIENT):
                command = [sys.executable, __file__, url, version]
                subprocess.run(command, env={**os.environ, "PYTHONPATH": str(code)}, check=True)
        save_snapshot(server, FOLDER)


if __name__ == "__main__":
    fill(*sys.argv[1:]) if sys.argv[1:] else make()
