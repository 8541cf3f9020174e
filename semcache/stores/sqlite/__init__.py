"""The SQLite store and idempotency ledger: files that the processes of one machine share."""
