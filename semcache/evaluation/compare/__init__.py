"""The workload of `semcache compare`: a documentation search tool and the queries put to it."""
