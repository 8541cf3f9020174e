"""Everything that decides when a stored result stops being served.

- Writes: `templates.py` fills in a tool's paths, `resources.py` turns them into tokens, and
  `leases.py` holds those while a write runs. `transactions.py` and `databases.py` keep the lease
  until the database has committed.
- Reads: `dependencies.py` collects what a running read comes to depend on.
- Time: `lifetimes.py`, `adaptive.py` and `midnight.py`.
- Changes made elsewhere: `probes.py` and `files.py`.
"""
