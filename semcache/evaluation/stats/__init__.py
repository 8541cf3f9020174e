"""The numbers of a running service, as `semcache stats` shows them."""
