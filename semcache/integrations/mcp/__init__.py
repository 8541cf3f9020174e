"""`semcache proxy` and `semcache init`: plain JSON-RPC over stdio, with no MCP library."""
