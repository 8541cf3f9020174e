"""The `semcache` command."""
