"""Writes the HTML report of `semcache suggest`."""

import os

from semcache.evaluation.reports.page import write_page
from semcache.evaluation.suggest import summary
from semcache.evaluation.suggest.results import Suggestion

_ROW = 26  # pixels for each tool in the drawing


def write_report(suggestion: Suggestion, source: str, path: str | os.PathLike[str]) -> None:
    """Write the report to `path`. `source` names the trace in its title."""
    reaches = suggestion.draft.reaches
    writes, reads = sorted({r.write for r in reaches}), sorted({r.read for r in reaches})
    height = _ROW * max(len(writes), len(reads))

    def spread(tools: list[str]) -> dict[str, int]:
        """Give each tool its height in a column of the drawing."""
        return {name: round(height * (at + 0.5) / len(tools)) for at, name in enumerate(tools)}

    write_page(
        path,
        "suggest/report.html",
        source=source,
        suggestion=suggestion,
        summary=summary,
        height=height,
        writes=spread(writes),
        reads=spread(reads),
        # Those that were seen to matter are drawn last, on top.
        lines=sorted((r for r in reaches if r.extent != "none"), key=lambda r: r.changes > 0),
        cells={(reach.write, reach.read): reach for reach in reaches},
    )
