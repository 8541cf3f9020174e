"""Writing keys and values as one-line TOML, for the config files that the commands draft."""

import json
import re
from typing import Any


def toml_key(name: str) -> str:
    """Return a key, in quotes only if it needs them."""
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else toml_value(name)


def toml_value(value: Any) -> str:
    """Return a value as TOML, with a dict as an inline table."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml_key(k)} = {toml_value(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"  # a literal string, so that a regex or a Windows path stays readable
    # Escapes more than TOML needs, so that the file is safe to print.
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)
