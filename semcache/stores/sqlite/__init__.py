"""The SQLite cache and idempotency store: files that the processes of one machine share."""
