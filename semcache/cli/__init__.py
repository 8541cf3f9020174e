"""The `semcache` command, with one module for each subcommand.

Each imports what it needs inside its function, so that `semcache --help` starts quickly.
"""
