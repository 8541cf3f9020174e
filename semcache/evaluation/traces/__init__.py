"""Reads recorded tool calls in any supported format. Start at `reading.read_trace`.

- `files` and `tables` turn files into JSON values.
- `messages`, `conversations` and `agent_logs` find the calls in logs of conversations.
- `spans`, `tool_spans` and `payloads` find them in the exports of tracing systems.
- Each call becomes a `records.Record`.
"""
