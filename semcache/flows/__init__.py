"""The path of a call through the cache. Every call begins in `dispatch`.

A read goes on in `reads`, which uses these in turn:

- `entries` looks up a key and checks that its entry is still valid;
- `similar` asks the semantic tier for an earlier call that means the same;
- `single_flight` lets one of several identical misses run the tool;
- `fetching` runs the tool and stores its result;
- `comparing` runs the tool in spite of a hit, for shadow mode and audits.

A write goes on in `writes`. `runtime` holds the parts that all of them share.

Each flow is a coroutine that takes a driver, `io`, and so serves both sync and async callers: see
`semcache.driver`.
"""
