"""The models that the semantic tier uses, and how their files are found and loaded.

An embedder turns a text into a vector. A verifier says whether two texts ask the same. A reranker
says how well a text answers a query.
"""
