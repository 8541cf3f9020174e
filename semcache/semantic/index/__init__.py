"""Finding the earlier calls that are near a new one."""
