"""A new process, beside one that does nothing."""

import os
import subprocess
import sys

import pytest

COMMANDS = {
    "python": ["-c", "pass"],
    "import semcache": ["-c", "import semcache"],
    "from semcache import Cache": ["-c", "from semcache import Cache"],
    "semcache --help": ["-m", "semcache", "--help"],
}


@pytest.mark.benchmark(group="start-up", min_rounds=15)
@pytest.mark.parametrize("command", COMMANDS)
def test_startup(benchmark, command):
    # With bytecode cached, as pip leaves an installed copy.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    benchmark(subprocess.check_output, [sys.executable, *COMMANDS[command]], env=env)
