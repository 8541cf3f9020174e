"""Commands for the tests that start real processes."""

import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SEMCACHE = [sys.executable, "-m", "semcache"]
_INSTALLED = {"filesystem": "node_modules/.bin", "git": "git/bin"}


def real_server(name):
    path = HERE.parents[2] / ".venv/mcp-servers" / _INSTALLED[name] / f"mcp-server-{name}"
    if not path.exists():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"the {name} server is missing; run tests/install_mcp_servers.sh")
    return str(path)


def script(source):
    return [sys.executable, "-uc", source]


def proxied(folder, config, command, *flags):
    path = folder / "semcache.toml"
    path.write_text(config)
    return [*SEMCACHE, "proxy", "--config", str(path), *flags, "--", *command]
