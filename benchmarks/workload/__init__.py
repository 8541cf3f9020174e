"""The synthetic agent workload. docs/evidence/workload.md describes it and gives its results."""
