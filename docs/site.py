"""An MkDocs hook that brings in what the manual links to outside its folder."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
PAGES = ("CHANGELOG.md", "benchmarks/README.md", "calibration/README.md")
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#]+")


def on_files(files, config):
    for name in PAGES:
        files.append(File.generated(config, name, content=(ROOT / name).read_text("utf-8")))
    for path in ROOT.glob("examples/**/*.py"):
        page = f"# {path.name}\n\n```python\n{path.read_text('utf-8')}```\n"
        files.append(File.generated(config, f"{path.relative_to(ROOT)}.md", content=page))
    return files


def on_page_markdown(markdown, page, **_):
    """Links are written for the checkout. On the site, docs/ and the root are one folder."""
    here = posixpath.dirname(page.file.src_uri)
    folder = here if page.file.generated_by else posixpath.join("docs", here)

    def on_site(link):
        target = posixpath.normpath(posixpath.join(folder, link[0])).removeprefix("docs/")
        return posixpath.relpath(re.sub(r"\.py$", ".py.md", target), here or ".")

    return LINK.sub(on_site, markdown)
