"""Every public name has a docstring, which covers its settings and whose examples run."""

import contextlib
import doctest
import inspect
import re
from pathlib import Path

import pytest

import semcache
from semcache import Adaptive, Cache, Event, Semantic, adapters, keywords
from semcache.ledger import Account, Ledger
from semcache.options import Options
from semcache.policy import Policy


def members(owner):
    """Yield a class, function or module, and then the public methods and properties of a class."""
    yield owner.__name__, owner
    for name, member in list(vars(owner).items()) if inspect.isclass(owner) else ():
        member = getattr(member, "__func__", member)
        if not name.startswith(("_", "model_")) and (
            inspect.isfunction(member) or isinstance(member, property)
        ):
            yield f"{owner.__name__}.{name}", member


EXPORTED = [getattr(module, name) for module in (semcache, adapters) for name in module.__all__]
OWNERS = [each for each in EXPORTED if inspect.isclass(each) or inspect.isfunction(each)]
PUBLIC = dict(pair for owner in (*OWNERS, Ledger, Account, adapters) for pair in members(owner))
WITH_EXAMPLES = [name for name, public in PUBLIC.items() if ">>>" in (public.__doc__ or "")]


def test_no_public_name_lacks_a_docstring():
    assert [name for name, public in PUBLIC.items() if not public.__doc__] == []


def test_every_method_of_the_cache_has_an_example_or_names_its_sync_twin():
    lacking = [name for name, _ in members(Cache) if name not in WITH_EXAMPLES]
    twins = [
        name for name in lacking if f"form of `{name[len('Cache.a') :]}`" in PUBLIC[name].__doc__
    ]
    assert lacking == twins


@pytest.mark.parametrize(
    ("public", "names"),
    [
        (Cache, Options.model_fields),
        (Cache.read, Policy.model_fields),
        (Cache.write, keywords.WriteKeywords.__annotations__),
        (Semantic, Semantic.model_fields),
        (Adaptive, Adaptive.model_fields),
        (Event, Event.__struct_fields__),
        (Account, Account.__struct_fields__),
        (adapters.CallInfo, adapters.CallInfo.__struct_fields__),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_every_setting_and_field_is_described(public, names):
    described = re.findall(r"^ {4}(\w+): ", inspect.getdoc(public), re.MULTILINE)
    assert set(names) - set(described) == set()


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, tmp_path):
    """Each goes on from the example of `Cache`."""
    parts = [Cache] if name == "Cache" else [Cache, PUBLIC[name]]
    text = "\n\n".join(map(inspect.getdoc, parts))
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "example"}, name, None, 0)
    report = []
    with contextlib.chdir(tmp_path):
        outcome = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert not outcome.failed, "".join(report)


def test_the_reference_shows_every_export():
    page = (Path(__file__).parents[2] / "docs/reference/api.md").read_text("utf-8")
    shown = set(re.findall(r"^::: semcache\.(\S+)", page, re.MULTILINE))
    assert {*semcache.__all__, "adapters", "ledger.Ledger", "ledger.Account"} <= shown
