"""The workload of the comparison: a documentation search tool and the queries put to it."""
