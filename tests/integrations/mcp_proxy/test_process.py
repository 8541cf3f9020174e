"""The proxy as a process."""

import json
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from semcache.integrations.mcp.connection import command_id
from semcache.integrations.mcp.framing import MAX_LINE
from tests.integrations.mcp_proxy.processes import SEMCACHE, proxied, script
from tests.integrations.mcp_proxy.wire import call_line

COUNTER = script("""
import json, os, sys
for line in sys.stdin:
    content = [{"type": "text", "text": os.urandom(8).hex()}]
    print(json.dumps({"id": json.loads(line)["id"], "result": {"content": content}}))
""")


def run(command, **options):
    return subprocess.run(command, capture_output=True, timeout=120, **options)


def test_a_file_of_calls_is_answered_before_the_proxy_exits(tmp_path):
    calls = tmp_path / "calls"
    calls.write_bytes(b"".join(call_line(id, name) for id, name in enumerate("rrrwr")).strip())
    with calls.open() as stdin:
        done = run(proxied(tmp_path, "tools.r.ttl = 600", COUNTER, "--verbose"), stdin=stdin)
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert sorted(reply["id"] for reply in replies) == [0, 1, 2, 3, 4]
    results = {reply["id"]: reply["result"] for reply in replies}
    assert results[4] != results[0]
    assert done.returncode == 0 and b"w write: no_policy" in done.stderr


def test_a_line_past_the_limit_passes_both_ways(tmp_path):
    data = b"x" * (3 * MAX_LINE) + b"\nlast"
    assert run(proxied(tmp_path, "", ["cat"]), input=data).stdout == data


def test_a_client_may_write_everything_before_it_reads(tmp_path):
    data = b"".join(b"%d %b\n" % (n, b"x" * (n % 7 * 1000)) for n in range(1000))
    with subprocess.Popen(proxied(tmp_path, "", ["cat"]), stdin=PIPE, stdout=PIPE) as proxy:
        proxy.stdin.write(data)
        proxy.stdin.close()
        assert proxy.stdout.read() == data


def test_it_exits_with_its_server_though_both_pipes_stay_open(tmp_path):
    # The server's own child lasts until the proxy closes its input.
    server = ["sh", "-c", "exec 3<&0; (cat <&3; :) 2>/dev/null & echo bye; echo why >&2; exit 7"]
    with subprocess.Popen(proxied(tmp_path, "", server), stdin=PIPE, stdout=PIPE, stderr=PIPE) as p:
        assert (p.wait(120), p.stdout.read(), p.stderr.read()) == (7, b"bye\n", b"why\n")


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGTERM, 5), (signal.SIGINT, -signal.SIGINT)], ids=str
)
def test_signals_go_to_the_server(tmp_path, number, code):
    server = script(
        "import signal as s, sys; s.signal(s.SIGTERM, lambda *_: sys.exit(5));"
        "s.signal(s.SIGINT, s.SIG_DFL); print('ready'); sys.stdin.read()"
    )
    with subprocess.Popen(proxied(tmp_path, "", server), stdin=PIPE, stdout=PIPE) as proxy:
        assert proxy.stdout.readline() == b"ready\n"
        proxy.send_signal(number)
        assert proxy.wait(120) == code


def test_it_answers_while_a_noisy_model_loads_and_prints_protocol_only(tmp_path):
    noisy = """
import os, sys, threading
from semcache.cli.main import main
from semcache.semantic.loading import Load
def load(self):
    print("from Python", flush=True)
    os.write(1, b"from native code\\n")
    threading.Event().wait()
Load.run = load
main()
"""
    config = 'tools.r = { ttl = 600, semantic = { fields = ["q"] } }'
    command = [sys.executable, "-c", noisy, *proxied(tmp_path, config, COUNTER)[len(SEMCACHE) :]]
    done = run(command, input=call_line(1, "r", {"q": "hi"}) + call_line(2, "r", {"q": "hi"}))
    first, second = map(json.loads, done.stdout.splitlines())
    assert first["result"] == second["result"]
    assert done.stderr == b"from Python\nfrom native code\n"


def test_a_server_is_known_by_command_folder_and_environment(tmp_path, monkeypatch):
    seen = [command_id(["a", "b"])]
    monkeypatch.setenv("SHLVL", "99")
    assert command_id(["a", "b"]) == seen[0]
    seen += [command_id(["a b"]), command_id(["a", "c"])]
    monkeypatch.setenv("ANY_ACCOUNT", "other")
    seen.append(command_id(["a", "b"]))
    monkeypatch.chdir(tmp_path)
    seen.append(command_id(["a", "b"]))
    assert len(set(seen)) == 5


def test_flags_name_the_server_and_the_user(tmp_path):
    config = f'store = "sqlite:///{tmp_path}/c.db"\nstore_timeout = 10\ntools.r.ttl = 600'

    def result(argument, *flags):
        command = proxied(tmp_path, config, [*COUNTER, argument], *flags)
        return json.loads(run(command, input=call_line(1, "r")).stdout)["result"]

    first = result("a", "--server-id", "one")
    assert result("b", "--server-id", "one") == first
    assert result("a", "--server-id", "one", "--user", "other") != first


@pytest.mark.parametrize(
    ("config", "message"), [("", b"can't start './absent'"), ("tools.r.tll = 1", b"'ttl'")]
)
def test_a_bad_start_is_explained(tmp_path, config, message):
    done = run(proxied(tmp_path, config, ["./absent"]), input=b"")
    assert (done.returncode, done.stdout) == (2, b"")
    assert message in done.stderr and b"Traceback" not in done.stderr
