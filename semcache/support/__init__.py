"""Small parts that know nothing of caching."""
