"""The names of registered types are in idempotency records, so they stay as 0.2 had them."""

import functools
from operator import attrgetter

import pytest

from semcache.declaring.converters import converter_code
from semcache.declaring.fingerprints.bytecode import constant_digest


class M:
    pass


@pytest.mark.parametrize(
    ("converter", "start"),
    [(M, "d6ba"), (str, "1f19"), (repr, "69d9"), (attrgetter("c"), "c14a"), ("{}".format, "9f45")],
)
def test_a_converter_has_the_code_that_was_stored(converter, start):
    assert converter_code(converter).startswith(start)


def test_converters_differ_by_what_they_do_and_not_by_their_surroundings(monkeypatch):
    def scaled(factor):
        return lambda cents: cents * factor

    before = converter_code(scaled(1))
    monkeypatch.setenv("ACCOUNT", "another")
    assert converter_code(scaled(1)) == before
    others = scaled(100), lambda cents: cents, functools.partial(scaled(1))
    assert [converter_code(other) == before for other in others] == [False, False, True]


def test_a_constant_set_that_cannot_be_stored_is_named_in_any_order():
    assert constant_digest(frozenset([..., 0, 8])) == constant_digest(frozenset([8, 0, ...]))
