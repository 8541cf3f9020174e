"""The scripts behind docs/evidence. Each runs as `python -m benchmarks.JOB.NAME`."""
