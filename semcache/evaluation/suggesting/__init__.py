"""The steps from recorded calls to a policy."""
