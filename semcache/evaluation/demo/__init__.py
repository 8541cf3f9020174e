"""What `semcache demo` runs: a shop's support agent, on real SQLite databases and the real model.

`search.py` takes a search tool from exact matching to a calibrated search mode. `orders.py` drafts
a policy for the exact tier from a recording. `single_calls.py` shows the reason for each of a few
hits and misses. `help_centre.py` holds the sample data, which the tutorial also uses.
"""
