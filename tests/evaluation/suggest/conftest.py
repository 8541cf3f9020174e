import pytest

from benchmarks.fixtures.worlds import save
from semcache.declaring.config import load_config
from semcache.evaluation.suggest import suggest


@pytest.fixture
def fit(tmp_path):
    def fitted(calls, config=None, **stated):
        lines = [
            {"tool": tool, "args": args, "result": result, **dict(*more)}
            for tool, args, result, *more in calls
        ]
        path = tmp_path / "old.toml"
        path.write_text(config or "", encoding="utf-8")
        found = suggest(save(lines, tmp_path / "t.jsonl"), config and path, **stated)
        (tmp_path / "new.toml").write_text(found.toml, encoding="utf-8")
        assert load_config(tmp_path / "new.toml").tools == found.config.tools
        return found

    return fitted
