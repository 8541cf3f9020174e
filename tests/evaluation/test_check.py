import pytest

from benchmarks.fixtures.worlds import save
from semcache.declaring.config import Config
from semcache.evaluation.check import check
from semcache.policy import Policy


def config(**tools):
    return Config(None, {}, {name: Policy(**settings) for name, settings in tools.items()})


@pytest.mark.parametrize(
    ("read", "written", "meets"),
    [
        ("orders/{id}", "order/{id}", False),
        ("orders/{id}/items", "orders/{id}/item", False),
        ("orders/{id}", "public:orders", False),
        ("order-{id}", "orders-{id}", False),
        ("order-{id}", "order-7", True),
        ("orders/{id}", "Orders/{@result.id}/items", True),
        ("orders/open", "orders/{state}", True),
        ("orders/{id}", "", True),
        ("files/{path:path}", "files/a/b", True),
    ],
)
def test_a_written_path_must_meet_a_read_one(read, written, meets):
    findings = check(config(get={"ttl": 1, "reads": [read]}, put={"writes": [written]}))
    assert [finding.code for finding in findings] == ([] if meets else ["unread_path"])


def test_a_read_of_everything_hides_no_misspelling():
    reads = {"search": {"ttl": 1}, "get": {"ttl": 1, "reads": ["orders/{id}"]}}
    (finding,) = check(config(**reads, put={"writes": ["order/{id}", "emails"]}))
    assert "did you mean 'orders/{id}'" in finding.message


def test_a_trace_shows_what_no_call_has(tmp_path):
    tools = config(
        get={"ttl": 1, "reads": ["a/{orderid}", "a/{@user}"], "ignore": ["traceid", "self"]},
        put={"writes": ["a/{order.id}", "a/{@result.id}", "a/{@result.owner}"]},
    )
    calls = [
        {"tool": "get", "args": {"order_id": 1, "trace_id": "x"}, "result": 1},
        {"tool": "put", "args": {"order": {"id": 1}}, "result": '{"id": 1}'},
        {"tool": "put", "args": {}, "result": None},
        {"tool": "think", "args": {}, "result": 1},
    ]
    findings = check(tools, save(calls, tmp_path / "t.jsonl"))
    assert [finding[:2] for finding in findings] == [
        ("unfilled_placeholder", "get"),
        ("unknown_argument", "get"),
        ("unfilled_placeholder", "put"),
        ("no_policy", "think"),
    ]
    assert "did you mean 'order_id'" in findings[0].message
    assert "{@result.owner}" in findings[2].message
