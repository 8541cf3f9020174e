"""What replay makes of a recording, and whom it blames for stale hits."""

import json
import random
import tomllib

import pytest
import tomlkit

from semcache import Cache
from semcache.evaluation.replay import replay
from tests.cli.commands import semcache

READ = {"ttl": 1000, "reads": ["orders/{id}"]}


@pytest.fixture
def play(tmp_path):
    def play(calls, tools, options=(), **more):
        (tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, calls)))
        (tmp_path / "semcache.toml").write_text(tomlkit.dumps({**dict(options), "tools": tools}))
        return replay(tmp_path / "calls.jsonl", tmp_path / "semcache.toml", **more)

    return play


def get(result, id=7, **more):
    return {"tool": "get", "args": {"id": id}, "result": result, **more}


def write(tool="put", args=None, result="ok", **more):
    return {"tool": tool, "args": args or {"order": 7}, "result": result, **more}


def shop(seed, guilty=(), drift=None):
    """Every write names an order, and only the guilty ones change it."""
    rng, versions = random.Random(seed), [0] * 10
    for now in range(600):
        order, tool = rng.randrange(10), rng.choice(["get"] * 12 + ["a", "b", "c", "d"])
        versions[order] += tool in guilty
        result = [versions[order], drift and now // drift]
        yield (
            get(result, order, time=now)
            if tool == "get"
            else write(tool, {"order": order}, time=now)
        )


def mended(tools, outcome):
    tools = {name: dict(table) for name, table in tools.items()}
    for group in outcome.as_dict()["blame"]:
        for added in group["add"]:
            for name, table in tomllib.loads("{table}\n{line}".format(**added))["tools"].items():
                tools.setdefault(name, {}).update(table)
    return tools


SHOP = {"get": READ, **{name: {"writes": [f"{name}/{{order}}"]} for name in "abcd"}}


@pytest.mark.parametrize("guilty", ["a", "bd"])
@pytest.mark.parametrize("seed", range(3))
def test_the_guilty_writes_are_named_among_innocent_ones(play, seed, guilty):
    calls = list(shop(seed, set(guilty)))
    outcome = play(calls, SHOP)
    assert {group.write: group.remedy[0].value for group in outcome.blame} == {
        name: [f"{name}/{{order}}", "orders/{order}"] for name in guilty
    }
    assert sum(group.stale for group in outcome.blame) == outcome.exact.total.wrong > 50
    assert play(calls, mended(SHOP, outcome)).exact.total.wrong == 0


@pytest.mark.parametrize("drift", [1, 40, 200])
@pytest.mark.parametrize("seed", range(3))
def test_a_result_that_changes_by_itself_is_blamed_on_no_write(play, seed, drift):
    outcome = play(shop(seed, drift=drift), SHOP)
    assert [group.cause for group in outcome.blame] == ["lifetime"]


@pytest.mark.parametrize(
    ("read", "between", "lines"),
    [
        (READ, write(args={"all": True}), ['writes = ["orders"]']),
        (READ, write(args={"orders": [6, 7]}), ['writes = ["orders/{orders}"]']),
        (READ, write(args={"order": {"id": "7"}}), ['writes = ["orders/{order.id}"]']),
        (READ, write('x"\x1b.y'), ['writes = ["orders/{order}"]']),
        (READ, write(args={"a": 1}, result={"id": 7}), ['writes = ["orders/{@result.id}"]']),
        (
            READ,
            write(args={"a": 1}, result={"content": [{"type": "text", "text": '{"o":{"id":7}}'}]}),
            ['writes = ["orders/{@result.o.id}"]'],
        ),
        (READ, write(tenant="other"), ["ttl = 30"]),
        ({"ttl": 99, "reads": ["carts/{@user}"]}, write(), ['writes = ["carts/{@user}"]']),
        ({"ttl": 99, "reads": []}, write(), ['writes = ["get"]', 'reads = ["get"]']),
        ({"ttl": 99}, write(), ['writes = ["get"]']),
        (
            {"ttl": 99, "scope": "public"},
            write(tenant="other"),
            ['writes = ["public:get"]', 'reads = ["public:get"]'],
        ),
    ],
)
def test_the_lines_that_it_gives_end_the_stale_hits(play, read, between, lines):
    calls = [get("open", time=0), between, get("closed", time=60)]
    tools = {"get": read, between["tool"]: {"writes": []}}
    outcome = play(calls, tools)
    assert [setting.line for setting in outcome.blame[0].remedy] == lines
    assert play(calls, mended(tools, outcome)).exact.total.wrong == 0


def order(city):
    return json.dumps({"city": city, "items": [{"name": "desk lamp"}, {"name": "red chair"}]})


@pytest.mark.parametrize(("old", "new"), [(1, 2), (order("Oslo"), order("Rome"))])
def test_a_changed_number_or_field_is_no_mere_difference_of_scores(play, old, new):
    outcome = play([get(old), write(), get(new)], {"get": READ, "put": {"writes": []}})
    assert [group.write for group in outcome.blame] == ["put"]
    assert not outcome.exact.cosmetic


def test_results_that_differ_by_user_need_a_narrower_scope(play):
    outcome = play(
        [get("a", user="ann"), get("b", user="bob")], {"get": {**READ, "scope": "tenant"}}
    )
    assert outcome.blame[0].remedy[0].line == 'scope = "user"'


@pytest.mark.parametrize(
    ("command", "target"),
    [("replay", "logs/a.jsonl"), ("replay", "semcache.toml"), ("suggest", "semcache.toml")],
)
def test_a_report_never_replaces_an_input(tmp_path, command, target):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a.jsonl").write_text(json.dumps(get(1)))
    (tmp_path / "semcache.toml").write_text("[tools.get]\nttl = 5")
    before = (tmp_path / target).read_text()
    flags = ["--config", "semcache.toml", "--report", target, *["--force"] * (command == "suggest")]
    done = semcache(command, "logs", *flags, cwd=tmp_path)
    assert (done.returncode, (tmp_path / target).read_text()) == (2, before)
    assert "would overwrite" in done.stderr


def test_blame_in_the_terminal_and_the_report_with_no_escape_codes(play, tmp_path):
    name, text = "put\x1b[2J<b>", "\x1b[2J\x9b\u202e"
    calls = [get(text), write(name), get(text * 2), write("\x1b]0;x\x07", tenant="other")]
    play(calls, {"get": READ}, {})
    (tmp_path / "semcache.toml").write_text(
        f'tools.get = {{ttl = 9, reads = ["orders/{{id}}"]}}\ntools.{json.dumps(name)}.writes = []'
    )
    (tmp_path / "\x1b[2J.jsonl").write_text(json.dumps(get(text, 8)))
    shown = semcache("replay", ".", "--report", "report.html", cwd=tmp_path).stdout
    page = (tmp_path / "report.html").read_text()
    assert 'writes = ["orders/{order}"]' in shown
    assert "orders/{order}" in page
    assert not set(shown + page) & set("\x1b\x9b\x07\u202e")
    assert ("<b>" in page, "`" in page, page.count(">exact<")) == (False, False, 1)


def test_a_marked_hit_is_no_evidence(play):
    calls = [get("old", hit=True), get("new"), get("old", hit=True), get("new")]
    total = play(calls, {"get": READ}).exact.total
    assert (total.reads, total.hits, total.wrong, total.unchecked) == (4, 2, 0, 1)


def test_callers_who_vary_share_nothing(play):
    assert play([get(1, vary="a"), get(2, vary="b")], {"get": READ}).exact.total.hits == 0


def test_recorded_durations_stand_in_for_a_latency(play):
    calls = [get(1, duration=4), get(1, duration=2), get(1, duration=0.001, hit=True)]
    outcome = play(calls, {"get": READ}, yearly_calls=3600 * 3)
    assert outcome.seconds_saved["exact"] == 2 + 3
    assert outcome.projections["exact"].hours_saved == pytest.approx(5, abs=1)
    assert play(calls, {"get": READ}, latency={"get": 10}).seconds_saved["exact"] == 20


def test_a_read_beside_a_running_write_goes_to_the_tool(play):
    reads = [get("old", time=1), get("new", time=2), get("new", time=200), get("new", time=201)]
    other = [get(0, 8, time=1), get(0, 8, time=2)]
    tools = {"get": READ, "put": {"writes": ["orders/{order}"]}}
    total = play([*reads, *other, write(time=0, duration=100)], tools).exact.total
    assert (total.hits, total.wrong) == (2, 0)


def test_read_if_decides_call_by_call(play):
    http = {**READ, "read_if": {"argument": "method", "one_of": ["GET"]}, "writes": ["orders/{id}"]}
    methods = [("GET", 1), ("GET", 1), ("PUT", 0), ("PUT", 0), ("GET", 2)]
    calls = [write("http", {"method": method, "id": 7}, result) for method, result in methods]
    total = play(calls, {"http": http}).exact.total
    assert (total.reads, total.hits, total.wrong) == (3, 1, 0)


def test_a_replay_draws_no_audit_probes_nothing_and_leaves_no_file(play, tmp_path):
    options = {"audit": 1, "record": "new.jsonl", "store": f"sqlite:///{tmp_path}/new.db"}
    read = {**READ, "ttl": 10, "audit": 1, "files": ["{id:path}"], "stale_if_error": 100}
    outcome = play(
        [get(1, time=0), get(1, time=1), get(1, time=20, error=True)], {"get": read}, options
    )
    assert (outcome.exact.total.hits, outcome.exact.total.wrong, outcome.unprobed) == (
        1,
        0,
        ["get"],
    )
    assert not list(tmp_path.glob("new*"))


@pytest.mark.parametrize("results", ["full", "hash"])
def test_what_a_cache_records_is_replayed_and_blamed(play, tmp_path, results):
    path, state = tmp_path / "recorded.jsonl", {"status": "open"}
    with Cache(tenant="t", user="u", record=path, record_results=results) as cache:
        for status in "open", "open", "closed":
            if status != state["status"]:
                cache.call("put", {"order": 7}, lambda: state.update(status="closed"))
            cache.call("get", {"id": 7}, state.copy)
    outcome = play(
        map(json.loads, path.read_text().splitlines()), {"get": READ, "put": {"writes": []}}
    )
    assert (outcome.exact.total.hits, outcome.exact.total.wrong) == (2, 1)
    assert outcome.blame[0].remedy[0].line == 'writes = ["orders/{order}"]'
