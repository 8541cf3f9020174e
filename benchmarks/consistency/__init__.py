"""A check that no process is served a stale result, or another caller's, while faults strike."""
