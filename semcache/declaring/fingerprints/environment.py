"""Choosing the environment variables that a tool's results may depend on."""

import contextlib
import os
import re
from collections.abc import Mapping, Set
from pathlib import Path

# The standard library's ways to read the environment, or to hand it to another program.
READERS = frozenset(
    {"environ", "environb", "getenv", "getenvb", "expandvars", "expanduser", "home", "getuser"}
    | {"subprocess", "create_subprocess_exec", "create_subprocess_shell", "system", "popen"}
    | {"urlopen", "import_module", "__import__"}
)

# These say which terminal, process or machine this is, and differ between equal workers.
_INCIDENTAL = re.compile(
    r"""_ | (OLD)?PWD | SHLVL | COLUMNS | LINES | DISPLAY | WINDOW(ID)? | STY | PS\d | PORT | DYNO
    | INVOCATION_ID | JOURNAL_STREAM | NOTIFY_SOCKET | MEMORY_PRESSURE_\w+ | SECURITYSESSIONID
    | (COLOR)?TERM(_\w+)? | TMUX(_\w+)? | MAKE(FLAGS|LEVEL) | MFLAGS | COMPUTERNAME | RANK
    | (ITERM|WT|KITTY|GNOME|KONSOLE|VSCODE|SSH|XDG_SESSION|DBUS|XPC|LISTEN|SUPERVISOR)_\w+
    | (PYTEST|COV_CORE|KMP|__KMP|TORCHINDUCTOR|JPY|OTEL|_X_AMZN|AWS_XRAY|AWS_LAMBDA_LOG)_\w+
    | PYTHON(HASHSEED|UNBUFFERED|DONTWRITEBYTECODE) | TOKENIZERS_PARALLELISM | ORT_\w+ | LOCAL_RANK
    | (\w+_)?P?PID | HOSTNAME | (MY_|K8S_)?(POD|NODE|HOST)_(NAME|IP|UID)
    | (\w+_)?(WORKER|REPLICA|MACHINE|ALLOC|CONTAINER)(_(ID|INDEX|NAME|NUM|NUMBER))?
    | (ECS_CONTAINER_METADATA|ECS_AGENT|AWS_CONTAINER_CREDENTIALS)_\w+ | AWS_SESSION_TOKEN
    | \w+_PORT_\d+_(TCP|UDP)(_\w+)?""",
    re.VERBOSE,
)


def variables(named: Set[str], others: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that belong in a fingerprint, with the content of `.env`.

    Those that the code mentions (`named`) have their current values. The rest come from `others`,
    without the ones that only say which terminal, process or machine this is.
    """
    found = {name: value for name, value in others.items() if not _INCIDENTAL.fullmatch(name)}
    found |= {name: value for name, value in os.environ.copy().items() if name in named}
    if others and os.path.isfile(".env"):  # which settings libraries read as if it were set
        with contextlib.suppress(OSError):
            found["dotenv"] = Path(".env").read_bytes().hex()
    return found
