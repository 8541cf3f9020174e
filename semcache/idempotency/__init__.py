"""Idempotency keys: running a write at most once for each key.

`once` has the protocol, `claims` follows one running attempt, and `records` reaches the store.
"""
