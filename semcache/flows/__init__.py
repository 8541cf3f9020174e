"""The way of a call: read, fetch, write and plan. Start with `reads` and `writes`."""
