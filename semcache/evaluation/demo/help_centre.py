"""Sample data for the demo and the tutorial: a shop's help articles, and a day's searches of them.

The articles and the searches are model-written.
"""

import random
import tomllib
from importlib import resources
from typing import Any


def articles() -> list[dict[str, str]]:
    """Return the help articles, each with a `title` and a `text`."""
    return [{"title": entry["title"], "text": entry["text"]} for entry in _entries()]


def searches() -> list[str]:
    """Return a day's searches, always in the same order. A fifth repeat another word for word."""
    wordings = [wording for entry in _entries() for wording in entry["searches"]]
    chance = random.Random(1)
    day = wordings + chance.choices(wordings, k=len(wordings) // 4)
    chance.shuffle(day)
    return day


def _entries() -> list[dict[str, Any]]:
    text = resources.files(__package__).joinpath("help_centre.toml").read_text("utf-8")
    return list(tomllib.loads(text)["articles"])
