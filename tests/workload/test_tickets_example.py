import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "tickets.py"


def test_seven_calls_become_five_and_only_the_memo_is_wrong(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "no cache  7 calls  ticket 101 is closed (right)",
        "memo      4 calls  ticket 101 is open (WRONG)",
        "semcache  5 calls  ticket 101 is closed (right)",
    ]
