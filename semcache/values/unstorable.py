"""Refusing a value."""


class Unstorable(Exception):
    """A value can't be encoded faithfully, or is past a limit."""


def unsupported(cls: type) -> Unstorable:
    name = f"{cls.__module__}.{cls.__qualname__}"
    return Unstorable(f"it holds a {name}, which needs cache.register_type")
