"""Turning a decorator or a table of a config file into a checked tool.

`tools.py` holds the result, `Tool`, and is the place to start. `wrapping.py` connects a decorated
function to it, and `fingerprints/` tells apart functions that have the same name.
"""
