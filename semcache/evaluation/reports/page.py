"""Renders a report's template to one HTML file. Every value is escaped."""

import os
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from semcache.errors import InputError
from semcache.support.words import percent


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    """Render a template, such as "replay/report.html", with these values to `path`.

    Templates extend reports/page.html, and have the filters `percent`, `count` and `code`.
    """
    environment = Environment(
        loader=PackageLoader("semcache.evaluation", package_path=""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, count="{:,}".format, code=_code)
    page = environment.get_template(template).render(values)
    try:
        Path(path).write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"can't write the report to {path}: {error.strerror}") from None


def _code(sentence: str) -> Markup:
    """Mark up a sentence written for the terminal, with its `quoted` words as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))
