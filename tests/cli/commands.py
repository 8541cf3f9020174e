import os
import subprocess
import sys


def semcache(*args, env=None, cwd=None):
    """Run the real command. Whatever happens, the user never sees a traceback."""
    done = subprocess.run(
        [sys.executable, "-m", "semcache", *map(str, args)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done
