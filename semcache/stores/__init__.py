"""Where entries, tokens and leases live.

Start with `base.py`, which has the protocol and explains those terms. `memory.py`, `sqlite/` and
`redis/` implement it, and `resilient.py` wraps the last two so that an outage costs only hits.
"""
