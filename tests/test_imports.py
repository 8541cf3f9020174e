"""Imports point one way."""

import ast
from pathlib import Path

import semcache

PACKAGE = Path(semcache.__file__).parent
PLAIN = {"errors", "events", "options", "validation", "driver", "forks"}
LAYERS = {"cli": 4, "__main__": 4, "integrations": 3, "evaluation": 3, "stores": 1, "semantic": 1}


def layer(name):
    return 0 if name in PLAIN else LAYERS.get(name, 2)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "semcache":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("semcache."):
            yield node.module.split(".")[1]


def test_no_module_imports_from_a_layer_above_it():
    upward = [
        (str(path.relative_to(PACKAGE)), name)
        for path in PACKAGE.rglob("*.py")
        for name in imported(path)
        if layer(name) > layer(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert upward == []
