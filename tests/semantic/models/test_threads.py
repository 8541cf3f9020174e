"""A program ends with its own code, whatever its threads are doing in a model."""

import subprocess
import sys

import pytest

START = """
import asyncio, atexit, itertools, sys, threading, time
atexit.register(lambda: last and last())  # so that it runs after semcache's handler
last = None
from semcache import Cache, Semantic
cache = Cache(tenant="acme", user="ann")
def ask(text):
    return cache.call("s", {"q": text}, lambda: text)
def in_background(work):
    threading.Thread(target=work, daemon=True).start()
"""

LOADING = """
cache.declare("s", ttl=300, semantic=Semantic("q"))
cache.load_models(wait=False)
while "onnxruntime" not in sys.modules:
    time.sleep(0.002)
"""

SEARCHING = """
cache.declare("s", ttl=300, semantic=Semantic("q", guard=False, threshold=1.0))
numbers = itertools.count()
def work():
    while True:
        ask(f"{next(numbers)} is the number of the parcel")
for _ in range(4):
    in_background(work)
while next(numbers) < 400:
    time.sleep(0.01)
"""

STUCK = """
entered = threading.Event()
def stuck(*texts):
    entered.set()
    threading.Event().wait()
stuck.fingerprint = "stuck"
"""

STUCK_EMBEDDER = f"""{STUCK}
cache.declare("s", ttl=300, semantic=Semantic("q", model=stuck))
in_background(lambda: asyncio.run(cache.acall("s", {{"q": "tea"}}, lambda: 1)))
assert entered.wait(30)
"""

STUCK_VERIFIER = f"""{STUCK}
import logging
logging.disable()  # its time-out is logged
settings = Semantic("q", model=lambda text: [1.0], verifier=stuck, verifier_timeout=0.01)
cache.declare("s", ttl=300, semantic=settings)
ask("how to brew tea"), ask("how to brew tea leaves")
assert entered.wait(30)
"""

IN_AN_EXIT_HANDLER = """
cache.declare("s", ttl=300, semantic=Semantic("q", guard=False))
ask("How do I reset my password")
def last():
    if ask("how do i reset my password") != "How do I reset my password":
        print("no hit", file=sys.stderr)
"""


@pytest.mark.parametrize(
    "name", ["LOADING", "SEARCHING", "STUCK_EMBEDDER", "STUCK_VERIFIER", "IN_AN_EXIT_HANDLER"]
)
def test_a_program_exits_quietly_with_its_own_code(name):
    program = f"{START}{globals()[name]}\nsys.exit(7)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=55)
    assert (done.returncode, done.stderr) == (7, b"")
