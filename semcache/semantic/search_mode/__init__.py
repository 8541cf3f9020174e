"""Search mode: semantic caching for a tool that ranks items by their relevance to a query.

Two queries need not mean the same here. A cached result is served if its items suit the new query.

- `stages.py` has the two checks that search mode adds to the pipeline.
- `relevance.py` measures how well a cached result suits a query.
- `retries.py` remembers what each session was just given.
"""
