"""The per-tool judge. docs/guides/judge.md describes the method and what it promises."""
