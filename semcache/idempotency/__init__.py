"""Running a write at most once for each key."""
