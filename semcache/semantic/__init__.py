"""The semantic tier: after an exact miss, it looks for an earlier call that can answer this one.

A call goes through these files in order:

1. `tier.py` receives a `Query` from the read flow, and will answer with a `Search` (`query.py`).
2. `loading.py` gives it the tool's `Matcher`, which holds the models and the guard (`matcher.py`).
3. `pipeline.py` asks `index/` for candidates, which are earlier calls with similar text.
4. `stages.py` checks each candidate: by the threshold, by `guard/`, and perhaps by a verifier.
   A search tool adds the checks of `search_mode/`, and an error budget adds `judge/`.
5. If none passes, the tool runs, and `tier.py` makes the call a candidate for later ones.

Under heavy load, `load_limit.py` lets a call skip all this. Heavy libraries load on first use.

An earlier call has a different name at each step, since each step knows more about it:

- A *neighbour* is any earlier call in the index.
- A *candidate* is a neighbour that was found for the new call, with the similarity of the two.
- A *match* is a candidate on its way through the stages, with what they have found out.
- The *source* is the key of the candidate that the answer is about.

An *item* is one entry of a search tool's result, such as a document. A *passage* is the index's
copy of an item: its vector and its words. A text's *terms* are its content words, which the guard
*parses* out of it.
"""
