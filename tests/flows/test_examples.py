import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    return [line.split() for line in capsys.readouterr().out.splitlines()]


def test_the_sql_agent_sees_its_update_and_keeps_the_other_table(capsys):
    assert [(outcome, rows) for outcome, _, rows, *_ in printed("sql_agent", capsys)] == [
        ("miss", "[('Acme',)]"),
        ("miss", "[(2,)]"),
        ("hit", "[(2,)]"),
        ("write", "[]"),
        ("bypass", "[(1,)]"),
        ("hit", "[('Acme',)]"),
        ("miss", "[(1,)]"),
        ("hit", "[(1,)]"),
        ("bypass", "[(0,)]"),
    ]


def test_the_http_tool_sees_a_change_that_nobody_reported(capsys):
    assert [(reason, price) for _, reason, price, _ in printed("http_etags", capsys)] == [
        ("not_found", "10"),
        ("same_arguments", "10"),
        ("probe_changed", "12"),
        ("same_arguments", "12"),
        ("write", "15"),
        ("invalidated", "15"),
        ("same_arguments", "15"),
    ]
