"""Timings, which need an otherwise idle machine, and what each call costs a Redis server."""
