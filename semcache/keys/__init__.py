"""Who is calling and with what: identity, sessions, binding and the bytes of a key."""
