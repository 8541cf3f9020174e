import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcache.cli.init import init
from semcache.declaring.config import load_config
from semcache.errors import InputError
from semcache.integrations.mcp.draft import draft
from semcache.integrations.mcp.listing import Listing
from tests.integrations.mcp_proxy.processes import SEMCACHE, real_server, script

NEWER_ONLY = script("""
import json, sys
print("a banner")
for request in map(json.loads, sys.stdin):
    if "method" not in request:
        continue
    print(json.dumps({"id": request["id"], "method": "ping"}))
    params = request["params"]
    if params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion") != "2026-07-28":
        reply = {"error": {"code": -32022, "message": "too old"}}
    elif "cursor" in params:
        reply = {"result": {"tools": [{"name": "b.c"}]}}
    else:
        reply = {"result": {"tools": [{"name": "a"}], "nextCursor": ""}}
    print(json.dumps({"id": request["id"], **reply}))
""")


def loaded(folder, text):
    (folder / "draft.toml").write_text(text, encoding="utf-8")
    return load_config(folder / "draft.toml").tools


@pytest.mark.parametrize(
    ("server", "read", "write"),
    [("filesystem", "read_text_file", "write_file"), ("git", "git_status", "git_add")],
)
def test_a_real_server_is_drafted_with_caching_off(tmp_path, server, read, write):
    command = [real_server(server), *([str(tmp_path)] if server == "filesystem" else [])]
    text = subprocess.check_output([*SEMCACHE, "init", "--", *command], encoding="utf-8")
    assert not any(policy.model_fields_set for policy in loaded(tmp_path, text).values())
    tools = loaded(tmp_path, text.replace("\n# ttl", "\nttl"))
    assert (tools[read].kind, tools[write].kind) == ("read", "write")


def test_the_newer_protocol_with_pages(tmp_path):
    init(NEWER_ONLY, tmp_path / "new.toml")
    assert list(load_config(tmp_path / "new.toml").tools) == ["a", "b.c"]


def test_a_file_is_never_overwritten(tmp_path):
    (tmp_path / "mine.toml").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        init(NEWER_ONLY, tmp_path / "mine.toml")
    assert (tmp_path / "mine.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("command", "timeout", "message"),
    [
        (["./absent"], 60, "can't start"),
        (script("exit(3)"), 60, "exited with code 3"),
        (script("import sys; sys.stdin.read()"), 0.1, "listed no tools"),
        (["cat"], 60, "would not connect"),
    ],
)
def test_what_is_no_server_is_explained(command, timeout, message):
    with pytest.raises(InputError, match=message):
        init(command, None, timeout)


def test_the_suggested_lines_are_valid(tmp_path):
    schema = {"properties": {"query": {"type": "string"}}}
    tool = {"name": "find", "annotations": {"readOnlyHint": True}, "inputSchema": schema}
    text = re.sub("(?m)^# (?=ttl|semantic)", "", draft(Listing("s", [tool])))
    semantic = loaded(tmp_path, text)["find"].semantic
    assert (semantic.fields, semantic.shadow) == (("query",), True)


words = st.text() | st.sampled_from(["x\nttl = 9", "x\r[tools.y]", '"""', "\x1b[2J", "a\n", "\x7f"])


@settings(max_examples=60)
@given(words, words)
def test_a_server_s_text_stays_text(tmp_path, name, about):
    tool = {"name": name, "description": about, "inputSchema": {"properties": {about: about}}}
    text = draft(Listing(about, [tool]))
    tools = loaded(tmp_path, text)
    assert list(tools) == [name] and not tools[name].model_fields_set
    assert text.replace("\n", "").isprintable()
