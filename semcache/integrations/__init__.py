"""Adapters for agent frameworks, MCP and telemetry. Each imports its own framework."""
