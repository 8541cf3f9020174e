"""The synthetic agent workload. docs/workload.md describes it and gives its results."""
