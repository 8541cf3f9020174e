"""`python -m semcache`."""

from semcache.cli.main import main

main()
