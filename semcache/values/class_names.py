"""Name the user's classes in stored values, and find them again without importing anything."""

import dataclasses
import os
import sys
import weakref
from typing import Any

_names: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


def _describe(cls: Any) -> str:
    # The fields are part of the name, so that values stored before a class changed are a miss.
    if dataclasses.is_dataclass(cls):
        fields = [field.name for field in dataclasses.fields(cls)]
    else:
        fields = list(getattr(cls, "model_fields", None) or getattr(cls, "_fields", ()))
    return f"{cls.__module__}:{cls.__qualname__}:{','.join(fields)}"


def name_of(cls: type) -> str:
    """Return the name under which a class is stored, such as "shop:Order:id,total".

    A second class with the same module, name and fields gets a random suffix, so only this process
    can read its values.
    """
    name = _names.get(cls)
    if name is None:
        name = _describe(cls)
        if _classes.setdefault(name, cls) is not cls:  # a namesake, as from a class factory
            name += f":{os.urandom(8).hex()}"
            _classes[name] = cls
        _names[cls] = name
    return name


def named(name: str) -> Any:
    """Return the class that `name_of` gave this name. Raises if this process has not loaded it."""
    found: Any = _classes.get(name)
    if found is None:
        module, path, _ = name.split(":", 2)
        found = sys.modules[module]
        for part in path.split("."):
            found = vars(found)[part]
        if not isinstance(found, type) or name_of(found) != name:
            raise LookupError(f"{path} is not the class that was stored")
    return found
