"""Embedders and verifiers, and finding their files."""
