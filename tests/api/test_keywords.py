"""The settings that editors and type checkers see are those that the cache accepts."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from semcache import Adaptive, Cache, ConfigError, Semantic, keywords
from semcache.declaring import checks
from semcache.options import Options
from semcache.policy import AdaptiveKeywords, Policy, ReadIf, ResultPattern
from semcache.semantic.comparators import SameResult
from semcache.semantic.settings import SameResultTable, SemanticKeywords

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("typed", "model"),
    [
        (keywords.CacheKeywords, Options),
        (keywords.PolicyKeywords, Policy),
        (keywords.ReadWriteKeywords, Policy),
        (keywords.ReadIfTable, ReadIf),
        (keywords.ResultPatternTable, ResultPattern),
        (AdaptiveKeywords, Adaptive),
        (SemanticKeywords, Semantic),
        (SameResultTable, SameResult),
    ],
)
def test_the_typed_names_are_the_fields_of_the_model(typed, model):
    assert set(typed.__annotations__) == set(model.model_fields)


def test_from_config_takes_every_argument_of_a_cache():
    named = set(inspect.signature(Cache).parameters) - {"options"}
    assert set(keywords.ConfigOverrides.__annotations__) == named | set(Options.model_fields)


@pytest.mark.parametrize(
    ("kind", "typed"),
    [
        ("read", keywords.ReadKeywords),
        ("write", keywords.WriteKeywords),
        ("workflow", keywords.WorkflowKeywords),
    ],
)
def test_each_kind_of_tool_is_offered_the_settings_that_it_accepts(kind, typed):
    def accepts(name):
        try:
            checks.of_kind(kind, Policy.model_construct(**{name: True}))
        except ConfigError:
            return False
        return True

    accepted = {name for name in Policy.model_fields if accepts(name)}
    assert set(typed.__annotations__) == accepted - {"read_if"}  # which has its own overload


@pytest.mark.slow
def test_mypy_accepts_good_uses_and_flags_the_others():
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy", "tests/api/uses.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
