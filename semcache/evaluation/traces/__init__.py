"""Reading recorded tool calls."""
