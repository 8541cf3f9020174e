"""The official SDK's client, through the real command, to real servers."""

import asyncio
import contextlib
import itertools
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from semcache import Cache
from tests.cli.commands import semcache
from tests.integrations.mcp_proxy.processes import HERE, proxied, real_server

PROTOCOLS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


def connect(command, **options):
    server = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
    return Client(server, **options)


async def said(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


@pytest.mark.parametrize("mode", PROTOCOLS)
async def test_the_filesystem_server(tmp_path, mode):
    config = """
    tools.read_text_file = { ttl = 600, reads = ["{path:path}"] }
    tools.list_directory = { ttl = 600, reads = ["{path:path}"] }
    tools.write_file = { writes = ["{path:path}"] }
    """
    folder = tmp_path / "files"
    folder.mkdir()
    a, b, large = folder / "a", folder / "b", "é" * 1_000_000
    command = proxied(tmp_path, config, [real_server("filesystem"), str(folder)])
    async with connect(command, mode=mode) as client:
        assert (await client.call_tool("read_text_file", {"path": str(a)})).is_error
        a.write_text("one")
        first = await client.call_tool("read_text_file", {"path": str(a)})
        assert first.content[0].text == "one"
        assert await said(client, "list_directory", path=str(folder)) == "[FILE] a"
        a.write_text("behind the cache's back")
        await said(client, "write_file", path=str(b), content=large)
        assert await client.call_tool("read_text_file", {"path": str(a)}) == first
        assert "[FILE] b" in await said(client, "list_directory", path=str(folder))
        assert await said(client, "read_text_file", path=str(b)) == large
        await said(client, "write_file", path=str(a), content="two")
        assert await said(client, "read_text_file", path=str(a)) == "two"


@pytest.mark.parametrize("mode", PROTOCOLS)
async def test_the_git_server(tmp_path, mode):
    repo, store = tmp_path / "repo", f"sqlite:///{tmp_path}/cache.db"
    subprocess.run(["git", "init", "-q", repo], check=True)
    config = f'store = "{store}"\nstore_timeout = 10\ntools.git_status.ttl = 600'
    async with connect(proxied(tmp_path, config, [real_server("git")]), mode=mode) as client:
        assert client.protocol_version == PROTOCOLS[mode]
        first = await client.call_tool("git_status", {"repo_path": str(repo)})
        (repo / "new.txt").write_text("x")
        assert await client.call_tool("git_status", {"repo_path": str(repo)}) == first
        await said(client, "git_add", repo_path=str(repo), files=["new.txt"])  # it has no policy
        assert "new.txt" in await said(client, "git_status", repo_path=str(repo))

        (repo / "later.txt").write_text("x")
        path = tmp_path / "semcache.toml"
        assert semcache("invalidate", "--config", path, "--tenant", "local", "").returncode == 0
        assert "later.txt" in await said(client, "git_status", repo_path=str(repo))
        with Cache.from_config(path) as operator:
            # The shared entry from before the write, and the connection's own from after it.
            assert operator.stats().entries_by_tool == {"git_status": 2}
            assert operator.purge(user="local") == 2


@pytest.mark.parametrize("mode", PROTOCOLS)
async def test_progress_questions_changes_and_rewordings(tmp_path, mode):
    config = """
    tools.search = { ttl = 600, reads = [], semantic = { fields = ["query"] } }
    tools.greet.ttl = 600
    """
    names, progress, changed = iter(["Ann", "Bo"]), [], asyncio.Event()

    async def answer(context, params):
        return ElicitResult(action="accept", content={"name": next(names)})

    async def on_progress(done, total, message):
        progress.append((done, total))

    async def on_message(message):
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            changed.set()

    command = proxied(tmp_path, config, [sys.executable, str(HERE / "sdk_server.py")])
    options = {"mode": mode, "elicitation_callback": answer, "message_handler": on_message}
    async with connect(command, **options) as client, asyncio.timeout(200):
        assert client.protocol_version == PROTOCOLS[mode]
        first = await client.call_tool("search", {"query": "x"}, progress_callback=on_progress)
        assert await client.call_tool("search", {"query": "x"}) == first
        assert [await said(client, "greet") for _ in range(2)] == ["hello Ann", "hello Bo"]
        assert progress == [(1, 2)]

        for n in itertools.count(1):  # calls are answered while the model loads
            asked = await said(client, "search", query=f"How do I cancel order {n}?")
            if await said(client, "search", query=f"how can I cancel order {n}") == asked:
                break
            await asyncio.sleep(0.2)
        assert await said(client, "search", query=f"How do I cancel order {n + 1}?") != asked

        listening = client.listen(tools_list_changed=True) if mode == "auto" else None
        async with listening or contextlib.nullcontext() as stream:
            await said(client, "upgrade")
            await (anext(aiter(stream)) if listening else changed.wait())
        assert await client.call_tool("search", {"query": "x"}) != first
