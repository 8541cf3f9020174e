import json

from tests.cli.commands import semcache

CONFIG = """
[tools.plain]
ttl = 60
semantic = { fields = ["q"] }

[tools.docs]
ttl = 60
semantic = { fields = ["q"], keywords = true, synonyms = [["pg", "postgres"]] }
"""
TEXTS = "pg index bloat vacuum", "vacuum postgres bloat index"


def test_it_uses_the_tools_settings(tmp_path):
    (tmp_path / "semcache.toml").write_text(CONFIG)
    done = semcache("explain", *TEXTS, "--tool", "docs", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["hit"] is True
    done = semcache("explain", *TEXTS, "--config", tmp_path / "semcache.toml")
    assert done.returncode == 2
    assert "'plain' or 'docs'" in done.stderr


def test_a_miss_is_no_failure_and_text_stays_text():
    done = semcache("explain", "say \x1b[2J now", "say \x1b[3J now")
    assert done.returncode == 0
    assert done.stdout.startswith("Miss")
    assert "\x1b" not in done.stdout
