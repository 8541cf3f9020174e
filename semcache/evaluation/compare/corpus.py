"""A real search tool that needs no download: BM25 over the standard library's docstrings.

The documents come from the running interpreter, so they differ a little between Python versions.
`queries.jsonl` holds model-written searches of them. Each row's `relevant` ids, which are
model-labelled, name the documents that would answer it.
"""

import functools
import importlib
import inspect
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TypedDict

MODULES = (
    "argparse",
    "asyncio",
    "base64",
    "bisect",
    "builtins",
    "collections",
    "contextlib",
    "copy",
    "csv",
    "dataclasses",
    "datetime",
    "difflib",
    "functools",
    "glob",
    "gzip",
    "hashlib",
    "heapq",
    "html",
    "itertools",
    "json",
    "logging",
    "math",
    "os",
    "os.path",
    "pathlib",
    "pickle",
    "queue",
    "random",
    "re",
    "secrets",
    "shlex",
    "shutil",
    "statistics",
    "subprocess",
    "tempfile",
    "textwrap",
    "threading",
    "time",
    "urllib.parse",
    "uuid",
)
MAX_CHARACTERS = 600

# BM25's usual constants: how soon repeats of a term stop counting, and how much length counts.
K1 = 1.2
B = 0.75

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SUFFIX = re.compile(r"(?<=\w{3})(?:ies|ing|ed|es|(?<!s)s|e|y)$")


class FoundDocument(TypedDict):
    """One document that a search found."""

    id: str
    text: str
    score: float


def search(query: str, top_k: int = 5) -> list[FoundDocument]:
    """Search the documentation of Python's standard library, best match first."""
    return _index().search(query, top_k)


@functools.cache
def documents() -> Mapping[str, str]:
    """Return the start of each public docstring by its id, such as `os.path.join`."""
    return {
        name: " ".join(docstring.split())[:MAX_CHARACTERS]
        for module in MODULES
        for name, member in _public_members(module)
        if _is_standard(member) and (docstring := inspect.getdoc(member))
    }


class Bm25Index:
    """Ranks documents by BM25 over their id and text."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        terms = {name: _terms(f"{name} {text}") for name, text in texts.items()}
        mean_length = sum(map(len, terms.values())) / len(terms)
        self._weights: dict[str, dict[str, float]] = defaultdict(dict)
        for name, words in terms.items():
            damping = K1 * (1 - B + B * len(words) / mean_length)
            for term, count in Counter(words).items():
                self._weights[term][name] = count * (K1 + 1) / (count + damping)

    def search(self, query: str, top_k: int) -> list[FoundDocument]:
        """Return up to `top_k` documents that share a term with the query. Ties go by id."""
        if top_k < 1:
            raise ValueError(f"top_k must be at least 1, not {top_k}")
        scores: dict[str, float] = defaultdict(float)
        for term in sorted(set(_terms(query))):  # a fixed order, so that sums round alike
            weights = self._weights.get(term, {})
            rarity = math.log(1 + (len(self._texts) - len(weights) + 0.5) / (len(weights) + 0.5))
            for name, weight in weights.items():
                scores[name] += rarity * weight
        best = sorted(scores, key=lambda name: (-scores[name], name))[:top_k]
        return [
            FoundDocument(id=name, text=self._texts[name], score=round(scores[name], 3))
            for name in best
        ]


@functools.cache
def _index() -> Bm25Index:
    return Bm25Index(documents())


def _terms(text: str) -> list[str]:
    """Split prose and identifiers into lower-case words, without their commonest endings."""
    return [_SUFFIX.sub("", word.lower()) for word in _WORD.findall(text)]


def _public_members(module_name: str) -> Iterator[tuple[str, object]]:
    """Yield a module's functions and classes, and the classes' methods and properties, by id."""
    module = importlib.import_module(module_name)
    prefix = "" if module_name == "builtins" else f"{module_name}."
    exported = getattr(module, "__all__", None)
    members = {
        name: member
        for name, member in inspect.getmembers(module)
        if not name.startswith("_") and (exported is None or name in exported)
    }
    for name, member in members.items():
        if inspect.isroutine(member):
            yield prefix + name, member
        elif inspect.isclass(member) and not issubclass(member, BaseException):
            if exported is None and member.__module__ != module_name:
                continue  # the module merely imports it
            yield prefix + name, member
            for attribute, value in _methods(member, neighbours=list(members.values())):
                yield f"{prefix}{name}.{attribute}", value


def _methods(cls: type, *, neighbours: list[object]) -> Iterator[tuple[str, object]]:
    """Yield public methods and properties, but not those inherited from a class that is listed."""
    listed = [
        base for base in cls.__mro__[1:] if base in neighbours or base.__module__ == "builtins"
    ]
    for name, member in inspect.getmembers(cls):
        inherited = name not in vars(cls) and any(hasattr(base, name) for base in listed)
        is_method = inspect.isroutine(member) or isinstance(member, property)
        if is_method and not inherited and not name.startswith("_"):
            yield name, member


def _is_standard(member: object) -> bool:
    """Tell Python's own members from those that a package has added, as some do to `logging`."""
    origin = getattr(member, "__module__", None) or "builtins"
    return origin.partition(".")[0] in sys.stdlib_module_names
