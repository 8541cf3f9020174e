"""Offers settings that a trace can't prove right. A draft has most of them only as comments."""

from semcache.evaluation.blame.calls import ToolUsage
from semcache.evaluation.blame.windows import Windows
from semcache.evaluation.suggest import hints
from semcache.evaluation.suggest.draft import DraftLine, ToolDraft, parent
from semcache.evaluation.suggest.ranking import Ranking
from semcache.evaluation.suggest.reach import WriteReach


def add_matching(tool: ToolDraft, usage: ToolUsage) -> None:
    """Offer what would let calls hit that are not identical: rewordings, and smaller limits."""
    ranking, trial = Ranking(usage), "in shadow mode every call runs, so try it for a while"
    semantic = tool.given.get("semantic")
    if semantic is None and ranking.query:
        settings = {"fields": [ranking.query], "search": True, "shadow": True}
        tool.offers["semantic"] = DraftLine(
            settings, f"its results look like ranked lists; {trial}"
        )
    elif semantic is None and (prose := hints.prose_fields(usage)):
        tool.offers["semantic"] = DraftLine(
            {"fields": prose, "shadow": True}, f"free text; {trial}"
        )
    elif semantic and "search" not in semantic and _semantic_fields(tool) == [ranking.query]:
        why = "in place of its `semantic`, as its results look like ranked lists"
        tool.offers["semantic"] = DraftLine({**semantic, "search": True}, why)
    if "limit" not in tool.given and ranking.limit:
        why = "if it only cuts the list, a longer result can answer a call for a shorter one"
        tool.offers["limit"] = DraftLine(ranking.limit, why)


def add_files(tool: ToolDraft, usage: ToolUsage) -> None:
    """Watch local files by default, since an editor or a shell changes them unseen."""
    arguments, local = hints.file_arguments(usage)
    settings = tool.settings
    arguments = [name for name in arguments if name not in _semantic_fields(tool)]
    if "files" in settings or not arguments:
        return
    if local and tool.kind != "uncached":
        why = "notices other editors; remove it if the files are on another machine"
        tool.lines["files"] = DraftLine(arguments, why)
    else:
        why = "if they are on this machine, to notice other editors"
        tool.offers["files"] = DraftLine(arguments, why)


def _semantic_fields(tool: ToolDraft) -> list[str]:
    fields = tool.given.get("semantic", {}).get("fields", [])
    return [fields] if isinstance(fields, str) else fields


def add_narrower_paths(
    tool: ToolDraft, usage: ToolUsage, windows: Windows, reaches: list[WriteReach]
) -> None:
    """Offer paths that fewer writes reach, once the draft has its own."""
    if "reads" in tool.given:
        return
    if "sql" in tool.settings.get("read_if", ()):
        _add_tables(tool)
    elif tool.kind == "read" and not windows.changed[~windows.failed].any():
        shells = [reach.write for reach in reaches if reach.kinship == "runs anything"]
        if shells and hints.reads_the_web(usage):
            why = f"in place of its `reads`: it never changed, yet each {shells[0]} call clears it"
            tool.offers["reads"] = DraftLine([], why)


def _add_tables(tool: ToolDraft) -> None:
    """Offer a SQL tool `{@tables}` paths, so that a write invalidates only its own tables."""
    reads = tool.all_paths("reads")
    if len(reads) != 1 or (root := reads[0]) != parent(root) or "writes" in tool.given:
        return
    narrow = f"{root}/{{@tables}}"
    why = "in place of its `reads`, only if no view, trigger or cascade joins the tables"
    tool.offers["reads"] = DraftLine([narrow], why)
    others = [path for path in tool.all_paths("writes") if parent(path) != root]
    why = "with that line; add the paths of any other read that a statement may change"
    tool.offers["writes"] = DraftLine([narrow, *others], why)
