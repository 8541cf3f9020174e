"""Telling the application what the cache did: events, their explanations, and recordings."""
