"""`semcache demo`."""

import json
from typing import Annotated

import typer

_COLOURS = {"hit": "green", "miss": "yellow", "write": "magenta"}


def demo(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Watch a small support agent use the cache, on a real database and the real model."""
    import msgspec

    from semcache.cache import Cache
    from semcache.evaluation.demo import play

    typer.echo("The first run downloads the embedding model (23 MB).", err=True)
    with Cache(explain=True) as cache:
        steps = list(play(cache))
        total = cache.ledger.total
    wrong = sum(not step.right for step in steps)
    if as_json:
        typer.echo(
            json.dumps(msgspec.to_builtins({"steps": steps, "total": total, "wrong": wrong}))
        )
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
