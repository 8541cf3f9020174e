"""A new process, beside one that does nothing."""

import subprocess
import sys

import pytest

COMMANDS = {
    "python": ["-c", "pass"],
    "import semcache": ["-c", "import semcache"],
    "semcache --help": ["-m", "semcache", "--help"],
}


@pytest.mark.benchmark(group="start-up", min_rounds=15)
@pytest.mark.parametrize("command", COMMANDS)
def test_startup(benchmark, command):
    benchmark(subprocess.check_output, [sys.executable, *COMMANDS[command]])
