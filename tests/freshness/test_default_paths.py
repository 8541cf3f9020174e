"""What reads and writes reach when they give no paths."""

import pytest


@pytest.mark.parametrize(
    ("reads", "writes", "reached"),
    [
        (None, None, True),
        (None, ["public:rates"], True),
        (None, ["orders"], False),
        ([], None, False),
        (["public:rates"], None, False),
    ],
)
async def test_which_writes_reach_a_public_read(stored_app, reads, writes, reached):
    app = stored_app
    app.cache.declare("price", ttl=60, scope="public", reads=reads)
    app.cache.declare("change", writes=writes)
    await app.call("price", {}, 3)
    with app.cache.session(tenant="other", user="u2"):
        await app.call("change", {})
    assert await app.call("price", {}, 4) == (4 if reached else 3)


@pytest.mark.parametrize("writer", ["undeclared", "mixed", "price"])
async def test_every_kind_of_write_with_no_paths_reaches_it(app, writer):
    read_if = {"argument": "method", "one_of": ["GET"]}
    app.cache.declare("price", ttl=60, scope="public", read_if=read_if)
    app.cache.declare("mixed", ttl=60, read_if=read_if)
    await app.call("price", {"method": "GET"}, 3)
    await app.call(writer, {"method": "POST"})
    assert await app.call("price", {"method": "GET"}, 4) == 4


async def test_another_tenants_running_write_leaves_depend_working(app):
    app.keep_caller()
    app.cache.declare("undecided")
    with app.cache.session(tenant="other", user="u2"):
        await app.call("undecided", {}, "Error: timed out")

    @app.read(reads=[])
    async def top_customer():
        await app.io.call(app.cache.adepend if app.io.is_async else app.cache.depend, "customers/7")
        return 7

    await top_customer()
    await top_customer()
    assert app.last.outcome == "hit"
