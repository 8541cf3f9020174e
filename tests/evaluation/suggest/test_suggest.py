import functools
import tomllib

import pytest

from benchmarks.fixtures.worlds import WORLDS, save
from benchmarks.quality.suggest import halves
from semcache import Cache
from semcache.errors import ConfigError
from semcache.evaluation.check import check
from semcache.evaluation.replay.player import play
from semcache.evaluation.suggest.summary import findings


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    @functools.cache
    def fitted(name):
        folder = tmp_path_factory.mktemp(name)
        return halves(save(WORLDS[name](5).trace(1600), folder / "trace.jsonl"), folder)

    return fitted


def words(text):
    return text.split()


def tables(found):
    return tomllib.loads(found.toml)["tools"]


@pytest.mark.parametrize("name", sorted(WORLDS.keys() - {"opaque"}))
def test_on_later_calls_it_hits_often_and_is_seldom_stale(world, name):
    found, later = world(name)
    total = play(later, found.config).total
    assert total.hits > total.reads / 3
    assert total.wrong <= total.hits / 50  # a hit during an outage of the tool counts too
    assert not [tool for tool in WORLDS[name].WRITES.split() if "ttl" in tables(found)[tool]]
    assert check(found.config) == []


def test_names_that_say_nothing_stay_writes(world):
    found, _ = world("opaque")
    assert all(table == {} for table in tables(found).values())
    assert "pass `--read`" in found.doubts[0].text


def test_resources_come_from_arguments_results_paths_and_callers(world):
    desk, files, chat, sql = (tables(world(n)[0]) for n in ("tickets", "files", "chat", "sql"))
    assert desk["desk.customer_get"]["reads"] == ["customers/{customer_id}"]
    closes = set(desk["desk.ticket_close"]["writes"])
    assert closes == {"tickets/{ticket_id}", "customers/{@result.customer_id}"}
    assert files["list_directory"]["reads"] == ["directories/{path:path}"]
    assert {"files/{source:path}", "files/{destination:path}"} <= {*files["move_file"]["writes"]}
    assert chat["saveDraft"]["writes"] == ["drafts/{@user}"]
    assert sql["run_query"]["read_if"] == {"sql": "sql"}


def test_trace_ids_errors_and_prose(world):
    found, _ = world("tickets")
    assert tables(found)["desk.ticket_get"]["ignore"] == ["trace_id"]
    search = found.config.tools["desk.article_search"]
    assert search.cache_if is None  # one would replace the cache's own recogniser of errors
    # Shadow mode would cost the exact hits, so it is only offered.
    assert search.semantic is None
    assert '# semantic = { fields = ["question"], shadow = true }' in found.toml


def test_lifetimes_follow_how_fast_results_change(world):
    market = tables(world("market")[0])
    assert 5 <= market["get_quote"]["ttl"] <= 30  # it changes every 900 s
    assert market["get_company"]["ttl"] >= 120
    assert market["get_current_time"] == market["get_tip"] == {"writes": []}


def test_a_scope_is_never_widened_but_its_gain_is_measured(world):
    found, _ = world("chat")
    assert all(policy.scope == "user" for policy in found.config.tools.values())
    assert found.trial.tenant_scope["listChannels"].hits > found.trial.tools["listChannels"].hits
    assert "getDraft" not in found.trial.tenant_scope


def test_results_that_differ_between_sessions_narrow_the_scope(fit):
    calls = [("get_cart", {}, [n // 3], {"session": n // 3}) for n in range(30)]
    assert tables(fit(calls))["get_cart"]["scope"] == "session"


@pytest.mark.parametrize(
    "name",
    words("""
        get_or_create_user check_in checkOut find_and_book search_replace mark_as_read
        list_append user_list_update status.set post_status log_query show_alert
        read_and_archive x9 订单 book_flight view_count_increment list_property set_status
    """),
)
def test_a_write_that_repeats_its_result_stays_a_write(fit, name):
    calls = [(name, {"thing": "a", "value": "b"}, {"thing": "a", "value": "b"})] * 20
    assert fit(calls).config.tools[name].kind == "write"


@pytest.mark.parametrize(
    "name",
    words("""
        get_order getOrder order_get shop.orders.list mcp__shop__search_books GetBookList
        book_search order_status check_stock is_open list-directory
    """),
)
def test_reads_are_known_in_any_convention(fit, name):
    assert fit([(name, {"id": 7}, {"size": 3})] * 6).config.tools[name].kind == "read"


@pytest.mark.parametrize(
    "name",
    words("""
        find-and-requeue getAndIncrease get_next_quest fetchUnreadMail get_upload_token
        job-retry requeue_jobs
    """),
)
def test_a_write_that_returns_the_same_data_stays_a_write(fit, name):
    assert fit([(name, {"job": 7}, [{"size": 3}])] * 20).config.tools[name].kind == "write"


@pytest.mark.parametrize(
    "name",
    words("""
        job-events jobs_by_owner ownerProfile get_unread_count get_token_price search_and_list
        find_job_by_name_and_zip
    """),
)
def test_reads_with_odd_names_are_known(fit, name):
    assert fit([(name, {"job": 7}, [{"size": 3}])] * 6).config.tools[name].kind == "read"


def test_done_is_data_where_a_status_is_asked_for(fit):
    found = fit([("get_job_status", {"job": 7}, "done"), ("read_alert", {}, "None")] * 6)
    assert [name for name, table in tables(found).items() if "ttl" in table] == ["get_job_status"]


def test_a_tool_whose_result_is_always_new_may_be_what_changes_a_read(fit):
    calls = []
    for n in range(12):
        calls += [("get_stock", {}, 50 - n), ("get_weather", {}, "sun")] * 2
        calls += [("get_refill", {}, {"number": n})]
    found = fit(calls)
    assert tables(found)["get_refill"] == {"writes": tables(found)["get_stock"]["reads"]}
    assert found.trial.tools["get_stock"].hits > 0 == found.trial.total.stale


def test_an_unknown_verb_with_a_known_object_is_not_kin_to_everything(fit):
    calls = []
    for n in range(4):
        read = ("get_config", {"key": "a"}, n)
        calls += [read, ("node_drain", {"node": "n1"}, [n]), read, ("set_config", {"key": "a"}, 1)]
    assert tables(fit(calls))["node_drain"] == {"writes": []}


def test_a_hash_that_is_the_same_whatever_was_asked_is_a_receipt(fit):
    calls = []
    for n in range(12):
        calls += [("read_alert", {"id": n % 4}, "sha256:0", {"hashed": True})]
        calls += [("read_note", {"id": n % 4}, f"sha256:{n % 4}", {"hashed": True})]
    assert [name for name, table in tables(fit(calls)).items() if "ttl" in table] == ["read_note"]


def test_a_write_that_is_cleared_of_its_own_subject_is_flagged_in_the_config(fit):
    found = fit([("list_tasks", {}, [1]), ("create_task", {"title": "a"}, 2)] * 20)
    assert 'add "tasks" to its `writes`' in found.doubts[0].text
    assert f"# Check: {found.doubts[0].text}" in found.toml


def test_a_list_that_had_one_member_so_far_narrows_nothing(fit):
    calls = []
    for n in range(60):
        calls += [("list_pets", {"room": room}, [{"pet_id": f"p{room}"}]) for room in "ab"]
        calls += [("update_pet", {"pet_id": "pa" if n % 2 else "pc"}, "ok")]
        calls += [("list_pets", {"room": "a"}, [{"pet_id": "pa", "age": n}])] * (n % 2)
        calls += [("update_pet", {"pet_id": "pa"}, "ok")] * (n % 2)
    assert tables(fit(calls))["list_pets"]["reads"] == ["pets"]


def test_a_bare_verb_is_about_its_argument(fit):
    calls = [("list_players", {}, [1]), ("kick", {"player": "al"}, None)] * 30
    calls += [("add_player", {}, "ok"), ("list_players", {}, [1, 2])]
    assert "writes" not in tables(fit(calls))["kick"]


def test_it_says_so_if_the_config_still_needs_a_caller(fit):
    def says(*given):
        return any("names no user" in line for line in findings(fit(*given)))

    assert says([("get_a", {}, 1)])
    assert not says([("get_a", {}, 1, {"user": "u"})])
    assert not says([("get_a", {}, 1)], 'tenant = "t"\nuser = "u"')


def test_receipts_hints_and_the_user_overrule_a_name(fit):
    calls = [
        ("read_alert", {}, "ok"),
        ("get_a", {}, 1, {"annotations": {"readOnlyHint": False}}),
        ("zork", {}, 1, {"annotations": {"readOnlyHint": True}}),
        ("delete_a", {}, 1, {"annotations": {"readOnlyHint": True}}),
        ("get_b", {}, 1),
        ("frob", {}, 1),
    ]
    found = fit(calls * 5, read=["frob"], write=["get_b"])
    assert {name for name, table in tables(found).items() if "ttl" in table} == {"zork", "frob"}
    with pytest.raises(ConfigError, match="did you mean 'frob'"):
        fit(calls, read=["frobb"])


def test_a_read_with_a_side_effect_is_unmasked(fit):
    calls = []
    for n in range(8):
        calls += [("list_unread_messages", {}, 9 - n)] * 2 + [("read_message", {"id": n}, "Hi")]
    found = fit(calls)
    assert found.config.tools["read_message"].kind == "write"
    assert (found.trial.total.hits, found.trial.total.stale) == (2, 0)


def test_an_argument_may_choose_between_reading_and_writing(fit):
    calls = [("http_request", {"method": m, "url": "/a"}, [1]) for m in ("GET", "POST", "GET")]
    calls += [("create_hook", {"method": "GET"}, [1]), ("save_query", {"q": "SELECT a FROM b"}, 1)]
    found = tables(fit(calls * 4))
    assert found["http_request"]["read_if"] == {"argument": "method", "one_of": ["GET"]}
    assert "ttl" not in found["create_hook"] and "ttl" not in found["save_query"]


def test_harmless_commands_clear_no_tool_that_runs_anything(fit):
    calls = [
        ("read_file", {"name": "a"}, "text"),
        ("run_command", {"command": "ls -l"}, "a b"),
        ("run_command", {"command": "ls"}, "a b"),
        ("db", {"q": "SELECT a FROM b"}, [1]),
        ("db", {"q": "CALL tidy()"}, []),
        ("db", {"q": "SELECT a FROM b"}, [1]),
    ]
    found = tables(fit(calls * 40))
    assert found["run_command"] == {} and "writes" not in found["db"] and "ttl" in found["db"]


@pytest.mark.parametrize(
    ("read", "argument"),
    [("search_events", "query"), ("search_events", "event_name"), ("get_event", "event_id")],
)
def test_a_look_alike_argument_narrows_nothing(fit, read, argument):
    asked = "e7" if argument == "event_id" else "lunch"
    calls = [(read, {argument: asked}, []), ("create_event", {"event_name": "lunch"}, 1)]
    assert "{" not in str(tables(fit(calls * 4))[read]["reads"])


def test_the_id_that_is_asked_for_is_no_trace_id(fit):
    calls = [("get_request", {"request_id": f"r{n}", "full": True}, "pending") for n in range(20)]
    assert "ignore" not in tables(fit(calls))["get_request"]


@pytest.mark.parametrize("no_evidence", [{"hit": True}, {"tenant": "other"}])
def test_hits_and_other_tenants_clear_no_write(fit, no_evidence):
    read = ("get_balance", {}, 5, no_evidence)
    found = fit([read, ("send_money", {}, "sent"), read] * 20)
    assert "writes" not in tables(found)["send_money"]


def test_a_write_that_was_still_running_is_blamed(fit):
    calls = []
    for n in range(10):
        calls += [
            ("send_money", {}, "sent", {"time": 10 * n, "duration": 2}),
            ("get_balance", {}, n, {"time": 10 * n + 1}),
            ("get_balance", {}, n + 1, {"time": 10 * n + 3}),
        ]
    found = fit(calls)
    assert found.draft.reaches[0].changes == 10 and "ttl" in tables(found)["get_balance"]


def shop():
    version = dict.fromkeys("ABC", 0)
    for step in range(60):
        name = "ABC"[step % 3]
        yield "get_order", {"order_id": name}, version[name]
        yield "get_weather", {}, "sun"
        if step % 4 == 0:
            version[name] += 1
            yield "ship_order" if step % 8 else "cancel_order", {"order_id": name}, "done"


def test_an_existing_policy_keeps_its_words_and_gains_what_it_lacks(fit):
    old = """# Ours.
store = "memory://"

[tools.get_order]
ttl = 45  # agreed with sales
reads = ["sales/{order_id}"]

[tools.cancel_order]
writes = ["sale/{order_id}"]

[tools.never_called]
writes = ["stock"]
"""
    found = fit(shop(), old)
    assert "# Ours." in found.toml and "ttl = 45  # agreed with sales" in found.toml
    assert tables(found)["cancel_order"]["writes"] == ["sale/{order_id}", "sales/{order_id}"]
    assert tables(found)["ship_order"]["writes"] == ["sales/{order_id}"]
    assert tables(found)["never_called"]["writes"] == ["stock", "weathers"]
    assert found.trial.total.hits > found.trial.before.hits and found.trial.total.stale == 0
    assert any(line.startswith("+audit = 0.02") for line in found.changes)
    assert fit(shop(), found.toml).changes == []


def test_a_stated_kind_replaces_that_of_the_existing_policy(fit):
    found = fit(shop(), "[tools]\nget_order = { ttl = 5, cost = 2 }", write=["get_order"])
    assert tables(found)["get_order"] == {"cost": 2, "writes": []}


def test_the_config_runs_as_it_stands_and_unknown_tools_clear_it(fit, tmp_path):
    fit(shop())
    cache, runs = Cache.from_config(tmp_path / "new.toml", tenant="t", user="u", seed=0), []
    for tool in ("get_weather", "get_weather", "a_new_tool", "get_weather"):
        cache.call(tool, {}, lambda tool=tool: runs.append(tool))
    assert runs == ["get_weather", "a_new_tool", "get_weather"]


@pytest.mark.parametrize("config", [None, "audit = 0.5"])
def test_names_stay_text(fit, config):
    odd = "\"]\n[tools.evil]\nttl = 9 # \x1b[2J\u202e'''\\ {x}/*"
    calls = [(tool + odd, args | {odd: 1}, result) for tool, args, result in shop()]
    found = fit(calls, config)
    assert tables(found).keys() == {tool for tool, _, _ in calls}
    assert all(line.isprintable() for line in found.toml.split("\n"))
    assert found.trial.total.hits > 0 == found.trial.total.stale
