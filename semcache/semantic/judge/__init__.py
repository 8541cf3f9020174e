"""The per-tool judge. docs/judge.md describes the method and what it promises."""
