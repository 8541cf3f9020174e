"""A cache for the tool calls of LLM agents."""
