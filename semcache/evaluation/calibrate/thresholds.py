"""Stores calibrated settings in a config file, leaving the rest of it as it was."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from semcache.errors import ConfigError


def write_settings(path: Path, tools: Mapping[str, Mapping[str, Any]]) -> None:
    """Set keys in each tool's `semantic` table, replacing the file atomically.

    A value of None removes its key.
    """
    try:
        target = path.resolve()
        text = target.read_bytes().decode("utf-8-sig")
        document: Any = tomlkit.parse(text.replace("\r\n", "\n"))
        for name, values in tools.items():
            for key, value in values.items():
                if value is None:
                    del document["tools"][name]["semantic"][key]
                else:
                    document["tools"][name]["semantic"][key] = value
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            newline = "\r\n" if "\r\n" in text else "\n"
            draft.write_text(tomlkit.dumps(document), encoding="utf-8", newline=newline)
            shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise ConfigError(f"can't write {path}: {error.strerror}") from None
