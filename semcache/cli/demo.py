"""`semcache demo`: prints each stage of the demo in `evaluation/demo/` as it finishes."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from semcache.errors import ModelError

if TYPE_CHECKING:
    from semcache.evaluation.demo.orders import Learned
    from semcache.evaluation.demo.search import HitsByStage
    from semcache.evaluation.demo.single_calls import ShownCall
    from semcache.evaluation.replay.player import HitCounts
    from semcache.ledger import Account

_COLOURS = {"hit": "green", "miss": "yellow", "write": "magenta"}
_MARGIN = 19  # the width of the column of titles


def demo(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Take a search tool from exact matching to a calibrated search mode, and draft a policy."""
    import msgspec

    from semcache.cache import Cache
    from semcache.evaluation.demo.orders import learn
    from semcache.evaluation.demo.search import calibrate_search
    from semcache.evaluation.demo.single_calls import play

    typer.echo("The demo takes up to a minute. Its first run downloads a 24 MB model.\n", err=True)
    try:
        search = calibrate_search()
    except ModelError as error:
        search = None
        typer.echo(f"semcache: search mode is left out: {error}", err=True)
    if search and not as_json:
        _show_search(search)

    learned = learn()
    with Cache(explain=True) as cache:
        calls = list(play(cache))
        total = cache.ledger.total
    wrong = sum(not call.right for call in calls)
    if as_json:
        printed = {
            "search": search,
            "learned": learned,
            "steps": calls,
            "total": total,
            "wrong": wrong,
        }
        typer.echo(json.dumps(msgspec.to_builtins(printed)))
    else:
        _show_policy(learned)
        _show_calls(calls, total, wrong)


def _heading(title: str, how: str) -> None:
    typer.secho(f"{title:<{_MARGIN}}", bold=True, nl=False)
    typer.secho(how, fg="cyan")


def _hits(counts: "HitCounts") -> str:
    return f"{counts.hits} hits ({counts.hits / counts.reads:.0%}), {counts.wrong} wrong"


def _show_search(stages: "HitsByStage") -> None:
    from semcache.evaluation.demo.search import FIRST_THRESHOLD

    typer.secho("A SEARCH TOOL: BM25 over a shop's help articles\n", bold=True)
    _heading("1. Exact matching", '@cache.read(ttl=1800, scope="tenant")')
    typer.echo(
        f"{stages.exact.reads} model-written searches were recorded: {_hits(stages.exact)}.\n"
    )
    _heading("2. Search mode", f'Semantic("query", search=True, threshold={FIRST_THRESHOLD})')
    typer.echo(
        f"A strict threshold adds only the closest rewordings: {_hits(stages.uncalibrated)}.\n"
    )
    _heading("3. Calibrate", "semcache calibrate calls.jsonl --write semcache.toml")
    typer.echo(f"{stages.advice}\n")
    _heading("4. Compare", "semcache replay calls.jsonl")
    modes = {"exact": stages.exact, **stages.baselines}
    modes[f"search {stages.threshold:.2f}"] = stages.calibrated
    for mode, counts in modes.items():
        typer.echo(f"  {mode:<{_MARGIN - 2}}{_hits(counts)}")
    typer.echo(
        "A hit is wrong if neither it nor the fresh result holds the other's first article.\n"
    )


def _show_policy(learned: "Learned") -> None:
    typer.secho("TOOLS THAT READ AND WRITE: orders, customers and products\n", bold=True)
    _heading("1. Record", 'Cache(record="monday.jsonl")')
    typer.echo(f"A support agent with no policy made {learned.recorded} calls to its database.\n")
    _heading("2. Suggest", "semcache suggest monday.jsonl --output semcache.toml")
    typer.echo(learned.config)
    _heading("3. Replay", "semcache replay tuesday.jsonl")
    typer.echo(
        f"Of the next day's {learned.reads} reads, {learned.hits} were hits and {learned.stale} "
        f"of those stale.\nA cache that ignores writes has {learned.memo_hits} hits, and "
        f"{learned.memo_stale} are stale.\n"
    )


def _show_calls(calls: "list[ShownCall]", total: "Account", wrong: int) -> None:
    typer.secho("SINGLE CALLS: why each one hits or misses", bold=True)
    indent = " " * _MARGIN
    for call in calls:
        outcome = call.event.outcome
        typer.secho(f"\n{call.shows:<{_MARGIN}}", bold=True, nl=False)
        typer.echo(f"{call.tenant}: {call.tool}({call.argument!r})")
        typer.secho(f"{indent}{outcome}: {call.event.explanation}", fg=_COLOURS.get(outcome))
        typer.echo(f"{indent}-> {call.result}")
    typer.secho(
        f"\nSaved {total.hits} of {total.calls} calls ({total.exact_hits} exact, "
        f"{total.semantic_hits} semantic) and ${total.cost_saved:.3f} at the tools' declared "
        f"prices.\nWrong answers: {wrong}. Each hit was checked against the database.",
        bold=True,
    )
