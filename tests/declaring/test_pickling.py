"""Cached tools in the workers of joblib, Dask or Ray, which get them through cloudpickle."""

import asyncio
import copy
import os
import subprocess
import sys

import cloudpickle
import pytest
import redis

from semcache import Cache

WORKER = """
import pickle, sys
while True:
    try:
        job = pickle.load(sys.stdin.buffer)
    except EOFError:
        break
    try:
        answer = job()
    except Exception as error:
        answer = f"{type(error).__name__}: {error}"
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()
"""


@pytest.fixture(scope="module")
def in_worker():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WORKER], **pipes) as worker:

        def run(job):
            cloudpickle.dump(job, worker.stdin)
            worker.stdin.flush()
            return cloudpickle.load(worker.stdout)

        yield run


def test_a_worker_shares_entries_and_invalidations(in_worker, shared_url, mode):
    cache = Cache(shared_url, tenant="t", user="u", store_timeout=10)

    def fetch(id):
        return os.urandom(8)

    async def afetch(id):
        return os.urandom(8)

    tool = cache.read(name="get", ttl=60, reads=["orders/{id}"])(
        afetch if mode == "async" else fetch
    )
    put = cache.write(name="put", writes=["orders/{id}"])(lambda id: None)

    def get():
        return asyncio.run(tool(7)) if mode == "async" else tool(7)

    with cache:
        first = in_worker(get)
        assert (len(first), in_worker(get)) == (8, first)
        put(7)
        assert in_worker(get) != first
        mine = get()
        in_worker(lambda: put(7))
        assert get() != mine


def test_policies_types_identity_and_tools_that_call_each_other(in_worker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cache = Cache("sqlite:///cache.db", tenant="t", user="service")
    cache.declare("named", ttl=60, cache_if=lambda result: True, version="1")
    cache.register_type(range, lambda span: span.stop, lambda stop: range(stop))
    named = cache.wrap(lambda span, noise: os.urandom(8), name="named", ignore=["noise"])

    @cache.workflow(identity=lambda arguments: {"user": arguments["user"]}, version="1")
    def chain(user, depth):
        return chain(user, depth - 1) if depth else (cache.current_session.user, named(range(2), 0))

    with cache:
        user, token = in_worker(lambda: chain("ann", 2))
        assert (user, chain("ann", 2)[1]) == ("ann", token)
        assert in_worker(lambda: chain("bob", 2))[1] != token


def test_a_worker_is_not_the_default_caller_of_a_cache_that_has_others(in_worker, tmp_path):
    with Cache(f"sqlite:///{tmp_path}/cache.db", tenant="t", user="service") as cache:
        whoami = cache.read(name="whoami", ttl=60)(lambda: cache.current_session.user)
        assert in_worker(whoami) == "service"
        with cache.session(user="ann"):
            assert in_worker(whoami).startswith("IdentityError")


def test_a_memory_store_is_out_of_a_workers_reach(in_worker):
    cache = Cache(tenant="t", user="u")
    get = cache.read(name="get", ttl=60)(lambda: os.urandom(8))
    assert in_worker(lambda: get() != get()) is True
    assert in_worker(lambda: cache.call("put", {}, int)).startswith("StoreError: this cache was")
    assert in_worker(cache.write(name="think", writes=[])(lambda: "ran")) == "ran"


def test_its_own_process_gets_the_same_cache():
    cache = Cache(tenant="t", user="u")
    get = cache.read(name="get", ttl=60)(lambda: os.urandom(8))
    assert copy.deepcopy(cache) is cache
    assert cloudpickle.loads(cloudpickle.dumps(get))() == get()


def test_a_client_cannot_travel():
    with pytest.raises(TypeError, match="give Cache a URL"):
        cloudpickle.dumps(Cache(redis.Redis(unix_socket_path="unused")))
