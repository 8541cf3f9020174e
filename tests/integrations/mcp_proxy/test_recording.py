"""From `--record` to a policy."""

import json

from semcache.declaring.config import load_config
from tests.cli.commands import semcache
from tests.integrations.mcp_proxy.processes import SEMCACHE, real_server
from tests.integrations.mcp_proxy.test_sdk_client import connect
from tests.integrations.mcp_proxy.wire import Wire, text

SEVEN, EIGHT = {"id": 7}, {"id": 8}


async def test_every_call_is_recorded_as_a_config_names_it(tmp_path):
    path, hints = tmp_path / "calls.jsonl", {"readOnlyHint": True}
    async with Wire(record=str(path)) as wire:
        await wire.ask("tools/list", {"tools": [{"name": "get", "annotations": hints}]})
        for _ in range(2):
            await wire.hits("get", SEVEN, {"result": text("open")})
        await wire.hits("get", SEVEN, {"result": text("again")}, requestState="s")
        await wire.hits("get", EIGHT, {"result": text("no", isError=True)})
        await wire.hits("other", {}, {"result": text("Done.", structuredContent={"n": 1})})
    rows = [row for row in map(json.loads, path.read_text().splitlines()) if "tool" in row]
    assert [(row["tool"], row["args"]) for row in rows] == [
        *3 * [("get", SEVEN)],
        ("get", EIGHT),
        ("other", {}),
    ]
    assert (rows[0]["result"], rows[0]["annotations"]) == ("open", hints)
    assert [bool(row.get("hit")) for row in rows] == [False, True, False, False, False]
    assert [bool(row.get("error")) for row in rows] == [False, False, False, True, False]
    assert rows[4]["result"]["structuredContent"] == {"n": 1}


async def test_from_a_recording_to_a_policy_that_hits(tmp_path):
    folder, calls, config = tmp_path / "files", tmp_path / "calls.jsonl", tmp_path / "c.toml"
    folder.mkdir()
    server = ["--", real_server("filesystem"), str(folder)]

    async def work(*flags):
        async with connect([*SEMCACHE, "proxy", *map(str, flags), *server]) as client:
            await client.list_tools()
            for round in range(20):
                path, words = str(folder / f"{round % 4}.txt"), f"round {round}"
                await client.call_tool("write_file", {"path": path, "content": words})
                for _ in range(3):
                    result = await client.call_tool("read_text_file", {"path": path})
                    assert result.content[0].text == words

    await work("--record", calls)
    assert semcache("suggest", calls, "--output", config).returncode == 0
    tools = load_config(config).tools
    assert (tools["read_text_file"].kind, tools["write_file"].kind) == ("read", "write")
    await work("--config", config, "--record", tmp_path / "later.jsonl")
    rows = map(json.loads, (tmp_path / "later.jsonl").read_text().splitlines())
    assert sum(bool(row.get("hit")) for row in rows) >= 30  # of 40; an audit takes a few
