"""Working out what the SQL text in a tool's argument does, for `read_if = { sql = ... }`.

- `statements.py` parses the text, and says whether it reads or writes, and which tables.
- `connection_state.py` finds statements such as BEGIN and USE, which change the connection.
- `tables.py` and `words.py` hold what the parser's tree doesn't say about names and functions.
"""
