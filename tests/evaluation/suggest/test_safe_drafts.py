"""A draft caches only what the trace bears out, and offers the rest in comments."""

import pytest

from semcache import Cache

READ_ONLY = {"annotations": {"readOnlyHint": True}}


def settings(found, tool):
    return found.draft.tools[tool].settings


def offers(found, tool):
    return {key: line.value for key, line in found.draft.tools[tool].offers.items()}


@pytest.fixture
def drafted(tmp_path):
    """A cache with the config that `fit` wrote last."""
    return lambda: Cache.from_config(tmp_path / "new.toml", tenant="t", user="u", audit=0)


@pytest.mark.parametrize(("name", "hints"), [("get_a", {}), ("a_status", {}), ("zork", READ_ONLY)])
def test_a_lifetime_needs_repeats_or_the_users_word(fit, name, hints):
    distinct = [(name, {"id": n}, {"size": n}, hints) for n in range(12)]
    found = fit(distinct + distinct[:2])
    assert "ttl" not in settings(found, name) and "\n# ttl = 300" in found.toml
    assert "ttl" in settings(fit(distinct + distinct[:3]), name)
    assert "ttl" in settings(fit(distinct, read=[name]), name)


def test_a_read_without_repeats_may_be_a_write_to_its_subject(fit):
    calls = [("get_stock", {}, 5)] * 5 + [("search_stock_lot", {"n": n}, [n]) for n in range(5)]
    assert "writes" not in settings(fit(calls), "search_stock_lot")


@pytest.mark.parametrize("hints", [{}, READ_ONLY])
def test_writes_and_stateful_calls_get_no_lifetime_though_they_repeat(fit, hints):
    tools = """
        compute_instances_start compute.instances.snapshot compute.disks.resize mailing_list_signup
        search_index_document search_index_documents browse_click click_and_get_text query_run
        get_human_approval get_user_confirmation get_user_input get_verification_code get_2fa_code
        get_queue_message read_process_output fetch_more view_next browser_wait_for sleep
        wait_for_status browser_navigate switch_account use_workspace select_project book_flight
    """.split()  # noqa: SIM905
    if hints:
        tools.remove("compute.instances.snapshot")  # only its unknown verb speaks against it
    calls = [(tool, {"x": 1}, [{"size": 3}], hints) for tool in tools]
    calls += [("get_rows", {"cursor_id": 1}, [1], hints)]
    calls += [("query_redis", {"command": "INCR a"}, [1], hints)]
    calls += [("account", {"name": "b"}, "Switched to b", hints)]
    found = fit(calls * 6)
    assert [name for name, policy in found.config.tools.items() if policy.kind == "read"] == []


def test_reads_that_sound_like_them_keep_theirs(fit):
    tools = """
        get_start_date list_open_issues search_open_issues list_deploy_keys get_wait_time
        list_approvals get_queue_length get_country_code search_pull_requests get_current_user
    """.split()  # noqa: SIM905
    calls = [(tool, {"cursor": "a"}, [{"size": 3}]) for tool in tools]
    found = fit([*calls, ("issue_read", {"id": 1}, [1], READ_ONLY)] * 6)
    assert [name for name, policy in found.config.tools.items() if policy.kind != "read"] == []


def test_evidence_outweighs_a_read_only_hint(fit):
    calls = []
    for n in range(10):
        calls += [("list_projects", {}, [n % 2])] * 2
        calls += [("become", {"who": n % 2}, {"id": n % 2}, READ_ONLY)]
    found = fit(calls)
    assert found.config.tools["become"].kind == "write"
    assert found.trial.tools["list_projects"].hits > 0 == found.trial.total.stale


def test_switching_account_reaches_every_read(fit):
    calls = [("list_projects", {}, [1]), ("use_account", {"name": "a"}, {"id": 1})] * 20
    assert settings(fit(calls), "use_account") == {}


def test_a_job_that_is_still_running_is_no_evidence(fit):
    found = fit([("get_job", {"job_id": 1}, {"status": "running"})] * 10)
    assert "ttl" not in settings(found, "get_job")


@pytest.mark.parametrize(
    ("read", "write"),
    [
        ("{ order(id: 1) { id } }", "# a note\nmutation { addCredit(id: 1) { id } }"),
        ("query Q($id: ID) { order { id } }", "query A { a } mutation B { b }"),
        ("MATCH (n) RETURN n", "MATCH (n) set n.seen = true RETURN n"),
        ("MATCH (n) RETURN n", "CALL apoc.refactor.mergeNodes([])"),
        ("SELECT ?s WHERE { ?s ?p ?o }", "INSERT DATA { <a> <b> <c> }"),
    ],
)
def test_a_write_in_a_query_language_runs_though_the_trace_had_none(fit, drafted, read, write):
    fit([("query_api", {"text": read}, {"data": [1]})] * 6)
    runs = []
    with drafted() as cache:
        for text in read, read, write, write, read:
            cache.call("query_api", {"text": text}, lambda text=text: runs.append(text) or [1])
    assert runs == [read, write, write, read]


def test_tables_are_only_offered(fit):
    calls = []
    for n in range(30):
        calls += [("db", {"q": "SELECT a FROM b"}, [n]), ("db", {"q": "SELECT a FROM c"}, [1])] * 2
        calls += [("db", {"q": "UPDATE b SET a = a + 1"}, [])]
    found = fit(calls)
    assert "@tables" not in str(settings(found, "db"))
    narrow = [settings(found, "db")["reads"][0] + "/{@tables}"]
    assert offers(found, "db") == {"reads": narrow, "writes": narrow}
    chosen = '[tools.db]\nttl = 9\nread_if = {sql = "q"}\n'
    chosen += 'reads = ["t/{@tables}"]\nwrites = ["t/{@tables}"]'
    assert settings(fit(calls, chosen), "db")["writes"] == ["t/{@tables}"]


def edits(paths, argument="path"):
    versions = dict.fromkeys(paths, 0)
    for n in range(40):
        versions[path := paths[n % len(paths)]] += 1
        yield "write_file", {argument: path}, "ok"
        yield from (("read_file", {argument: path}, versions[path]) for path in paths)


@pytest.mark.parametrize("argument", ["path", "file"])
@pytest.mark.parametrize(
    ("paths", "narrows"),
    [
        (["/src/a.py", "/src/b.py", "/src/c.py"], True),
        (["src/a.py", "src/b.py", "src/c.py"], True),
        (["/src/a.py", "/src/b.py", "c.py"], False),
        (["/src/a.py", "b.py", "c.py"], False),
        (["/src/a.py", "/src/b.py", "~/c.py"], False),
        (["src/a.py", "src/b.py", "../c.py"], False),
        (["/tmp/a.py", "/tmp/b.py", "/private/tmp/a.py"], False),
    ],
)
def test_a_path_narrows_only_if_it_is_spelled_one_way(fit, argument, paths, narrows):
    assert ("{" in str(settings(fit(edits(paths, argument)), "read_file")["reads"])) == narrows


def test_local_files_are_watched(fit, drafted, tmp_path):
    note = tmp_path / "note.txt"
    note.write_text("old")
    calls = [
        ("get_note", {"path": str(note)}, "old"),
        ("read_file", {"path": "src/a.py"}, "text"),
        ("get_file_contents", {"repo": "r", "path": "src/a.py"}, "text"),
        ("get_resource", {"path": "/v1/users"}, [1]),
        ("list_mail", {"folder": "inbox"}, [1]),
    ]
    found = fit(calls * 5)
    watched = [name for name, policy in found.config.tools.items() if policy.files]
    assert watched == ["get_note", "read_file"]
    assert offers(found, "get_resource") == {"files": ["path"]}
    with drafted() as cache:
        cache.call("get_note", {"path": str(note)}, note.read_text)
        note.write_text("new")
        assert cache.call("get_note", {"path": str(note)}, note.read_text) == "new"


def test_a_page_that_each_shell_command_clears_is_offered_no_paths(fit):
    calls = []
    for n in range(10):
        calls += [
            ("fetch", {"url": "https://example.org/docs"}, "a page"),
            ("fetch_preview", {"url": "http://localhost:3000/"}, "a page"),
            ("fetch_feed", {"url": "https://example.org/feed"}, f"item {n // 5}"),
            ("bash", {"command": f"make {n}"}, "built"),
        ]
    found = fit(calls)
    assert [name for name in found.draft.tools if "reads" in offers(found, name)] == ["fetch"]
    assert settings(found, "fetch")["reads"] and "9 more hits, 0 stale" in found.toml


@pytest.mark.parametrize(
    "forced",
    [
        {"force_refresh": True},
        {"should_refresh": True},
        {"read_from_cache": False},
        {"options": {"noCache": True}},
        {"cache": "no-cache"},
        {"max_age": 0},
    ],
)
def test_a_call_that_asks_for_fresh_data_runs(fit, drafted, forced):
    fit([("get_page", {"page": "a"}, "text"), ("get_page", {"page": "a", **forced}, "text")] * 5)
    with drafted() as cache:
        for text in "old", "new":
            found = [
                cache.call("get_page", arguments, lambda text=text: text)
                for arguments in ({"page": "b"}, {"page": "a", **forced})
            ]
    assert found == ["old", "new"]
