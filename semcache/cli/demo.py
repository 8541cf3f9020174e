"""`semcache demo`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from semcache.evaluation.demo import Learned

_COLOURS = {"hit": "green", "miss": "yellow", "write": "magenta"}


def demo(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Watch the whole way: record an agent, suggest a policy, replay it, then match by meaning."""
    import msgspec

    from semcache.cache import Cache
    from semcache.evaluation.demo import learn, play

    learned = learn()
    if not as_json:
        _show(learned)
    typer.echo("The first run downloads the embedding model (24 MB).", err=True)
    with Cache(explain=True) as cache:
        steps = list(play(cache))
        total = cache.ledger.total
    wrong = sum(not step.right for step in steps)
    if as_json:
        printed = {"learned": learned, "steps": steps, "total": total, "wrong": wrong}
        typer.echo(json.dumps(msgspec.to_builtins(printed)))
        return
    for step in steps:
        outcome = step.event.outcome
        typer.secho(f"\n{step.shows:<17}", bold=True, nl=False)
        typer.echo(f"{step.tenant}: {step.tool}({step.argument!r})")
        typer.secho(f"{'':<17}{outcome}: {step.event.explanation}", fg=_COLOURS.get(outcome))
        typer.echo(f"{'':<17}-> {step.result}")
    typer.secho(
        f"\nSaved {total.hits} of {total.calls} calls ({total.exact_hits} exact, "
        f"{total.semantic_hits} semantic) and ${total.cost_saved:.3f} at the tools' declared "
        f"prices.\nWrong answers: {wrong}. Each hit was checked against the database.",
        bold=True,
    )


def _show(learned: "Learned") -> None:
    def step(title: str, how: str) -> None:
        typer.secho(f"{title:<17}", bold=True, nl=False)
        typer.secho(f"{how}\n", fg="cyan")

    step("1. Record", 'Cache(record="monday.jsonl")')
    typer.echo(f"A support agent with no policy made {learned.recorded} calls to its database.\n")
    step("2. Suggest", "semcache suggest monday.jsonl --output semcache.toml")
    typer.echo(learned.config)
    step("3. Replay", "semcache replay tuesday.jsonl --config semcache.toml")
    typer.echo(
        f"Of the next day's {learned.reads} reads, {learned.hits} were hits and {learned.stale} "
        f"of those stale.\nA plain memo has {learned.memo_hits} hits, and {learned.memo_stale} "
        "are stale.\n"
    )
    step("4. Add meaning", 'semantic=Semantic("question"), on a help search')
