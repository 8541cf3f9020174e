"""Spells out which writes reach which reads, as `reads` and `writes` paths."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from semcache.evaluation.blame import names
from semcache.evaluation.blame.links import PATH
from semcache.evaluation.suggest.draft import Draft, DraftLine, ToolDraft, parent
from semcache.evaluation.suggest.reach import WriteReach
from semcache.evaluation.traces.fields import RESULT
from semcache.freshness.resources import PUBLIC
from semcache.support.words import counted

_NAMED = 2  # tools in one comment


def add_paths(draft: Draft) -> None:
    """Give each tool of the draft its paths.

    The paths of an existing policy all stay, since other code may invalidate by them.
    """
    by_read, by_write = defaultdict(list), defaultdict(list)
    for reach in draft.reaches:
        by_read[reach.read].append(reach)
        by_write[reach.write].append(reach)
    namer = _Namer(draft)
    # The reads of one entity have the first claim to its plain name.
    keyed = {reach.read for reach in draft.reaches if reach.extent == "entity"}
    for name, tool in sorted(draft.tools.items(), key=lambda t: (t[0] not in keyed, -t[1].calls)):
        if tool.kind in ("read", "both"):
            _add_reads(name, tool, by_read[name], namer)
    for name, tool in draft.tools.items():
        if tool.kind == "uncached" and not by_write[name]:
            tool.lines["writes"] = DraftLine([], "always runs, and changes nothing")
        elif tool.kind != "read":
            _add_writes(tool, by_write[name], draft)


class _Namer:
    """Names resources. Reads of one thing that the same writes reach share a name."""

    def __init__(self, draft: Draft) -> None:
        self._owners: dict[str, object] = {
            path.partition("/")[0].casefold(): None
            for tool in draft.tools.values()
            for path in tool.given_paths("reads")
        }

    def name(self, read: str, field: str | None, writers: frozenset[object]) -> str:
        """Return the first candidate that is free, or already stands for these `writers`."""
        for name in self._candidates(read, field):
            if self._owners.setdefault(name, writers) == writers:
                break
        return name

    @staticmethod
    def _candidates(read: str, field: str | None) -> Iterator[str]:
        """Yield names from plain to unique: "orders", "get_order", "get_order_2" and so on."""
        bare = (field or "").removeprefix(RESULT).removesuffix(PATH)
        entity = names.nouns(names.words(bare))
        if entity and (field == "@tables" or names.is_id(bare)) and not names.is_path(bare):
            yield names.plural("_".join(entity))
        subject = "_".join(names.parse(read).subject)
        if subject:
            yield names.plural(subject)
        whole = "_".join(names.words(read)) or "data"
        yield whole
        yield from (f"{whole}_{number}" for number in count(2))


def _add_reads(name: str, tool: ToolDraft, reaches: list[WriteReach], namer: _Namer) -> None:
    """Give a read one path for each field by which writes reach it."""
    public = tool.given.get("scope") == "public"
    if tool.given_paths("reads") or (
        (public or "reads" in tool.given) and not any(reach.changes for reach in reaches)
    ):
        return
    groups: defaultdict[str | None, list[WriteReach]] = defaultdict(list)
    for reach in reaches:
        if reach.extent == "entity":
            groups[reach.field].append(reach)
    # A write that reaches every entry names the parent of the first path, so it needs no other.
    groups[next(iter(groups), None)] += [reach for reach in reaches if reach.extent == "all"]
    # Even a read that no write reaches names a resource, so that an unknown tool clears it.
    for field, group in groups.items():
        writers = frozenset((r.write, r.extent == "entity" and r.sources) for r in group)
        path = (PUBLIC if public else "") + namer.name(name, field, writers)
        why = f"reached by {_some([r.write for r in group])}" if group else "no write reached it"
        line = DraftLine(f"{path}/{{{field}}}" if field else path, why)
        tool.paths.setdefault("reads", []).append(line)


def _add_writes(tool: ToolDraft, reaches: list[WriteReach], draft: Draft) -> None:
    """Give a write the paths of the reads that it reaches, unless it has them already."""
    own = tool.given_paths("writes")
    wanted: defaultdict[str, list[WriteReach]] = defaultdict(list)
    for reach in reaches:
        read = draft.tools[reach.read]
        templates = read.all_paths("reads")
        settled = "writes" in tool.given and "reads" in read.given  # by a person
        if reach.extent == "none" or not templates or (settled and not reach.changes):
            continue
        if not any(_covers(own, reach, template, settled) for template in templates):
            keyed = (_entities(reach, template) for template in templates)
            narrow = next(filter(None, keyed), None) if reach.extent == "entity" else None
            for path in narrow or [parent(templates[0])]:
                wanted[path].append(reach)
    everything = all(reach.extent == "all" for reach in reaches)
    if "writes" not in tool.given and everything and not any(PUBLIC in path for path in wanted):
        return  # which is the default
    lines = [
        DraftLine(path, _evidence(found))
        for path, found in wanted.items()
        if path == parent(path) or parent(path) not in wanted
    ]
    if lines:
        tool.paths["writes"] = lines
    elif "writes" not in tool.given:
        calm = counted(sum(reach.calm for reach in reaches), "repeat")
        tool.lines["writes"] = DraftLine([], f"changed no read, in {calm} around it")


def _entities(reach: WriteReach, template: str) -> list[str]:
    """Return the write's paths to one entity, if the read's template goes on with that entity."""
    root = parent(template)
    following = template.removeprefix(root).strip("/").partition("/")[0]
    if following != f"{{{reach.field}}}":
        return []
    return [f"{root}/{{{source}}}".lstrip("/") for source in reach.sources]


def _covers(paths: list[str], reach: WriteReach, template: str, settled: bool) -> bool:
    """Return True if a write's existing `paths` already invalidate the read's `template`.

    `settled` says that a person wrote the paths of both tools.
    """

    def above(path: str, other: str) -> bool:
        return f"{other}/".startswith(f"{path}/") or (not path and not other.startswith(PUBLIC))

    root = parent(template)
    if any(above(path, root) or (root == template and above(root, path)) for path in paths):
        return True
    entities = _entities(reach, template) if settled or reach.extent == "entity" else []
    return bool(entities) and all(any(above(e, path) for path in paths) for e in entities)


def _evidence(reaches: list[WriteReach]) -> str:
    """Say why a write has a path, for the comment beside it."""
    blamed = [reach for reach in reaches if reach.changes]
    if blamed:
        times = counted(sum(reach.changes for reach in blamed), "time")
        why = f"{_some([reach.read for reach in blamed])} changed after it {times}"
    elif any(reach.kinship == "same subject" for reach in reaches):
        why = f"named like {_some([reach.read for reach in reaches])}"
    else:
        why = f"not shown to leave {_some([reach.read for reach in reaches])} alone"
    apart = sum(reach.calm_apart for reach in reaches if reach.extent == "entity")
    return f"{why}; others held {counted(apart, 'time')}" if apart else why


def _some(tools: list[str]) -> str:
    """Name the first few tools, and count the rest."""
    more = f" and {len(tools) - _NAMED} more" if len(tools) > _NAMED else ""
    return ", ".join(tools[:_NAMED]) + more
