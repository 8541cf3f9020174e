"""What the tier keeps of a search until the tool has run."""

from dataclasses import dataclass

from semcache.semantic.index.neighbours import Nearby
from semcache.semantic.matcher import Matcher
from semcache.semantic.search import Fetch


@dataclass(slots=True)
class Lookup:
    nearby: Nearby
    matcher: Matcher
    fetch: Fetch
