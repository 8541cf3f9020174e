"""The index of earlier calls, in which the semantic tier finds candidates for a new one.

An earlier call is a *neighbour*. Neighbours that differ only in their text share a *bucket*, and a
search never leaves its bucket. `neighbours.py` is the entry point.
"""
