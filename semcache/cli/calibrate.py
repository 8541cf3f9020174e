"""`semcache calibrate`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from semcache.errors import ConfigError, InputError

if TYPE_CHECKING:
    from semcache.evaluation.calibration.pairs import Pair
    from semcache.evaluation.calibration.results import Calibration
    from semcache.semantic.settings import Semantic

Option = typer.Option


def calibrate(
    pairs: Annotated[Path, typer.Argument(help="JSON Lines, CSV or TSV with a, b and same.")],
    max_error: Annotated[float, Option(help="The share of hits that may be wrong.")] = 0.05,
    confidence: Annotated[float, Option(help="How sure the bound must be.")] = 0.9,
    config: Annotated[Path | None, Option(help="Take each tool's settings from here.")] = None,
    tool: Annotated[str | None, Option(help="Only this tool; pairs with none are its.")] = None,
    model: Annotated[str | None, Option(help="A hub name or a folder.")] = None,
    device: Annotated[str | None, Option(help="For PyTorch models: cpu, cuda, mps.")] = None,
    verifier: Annotated[str | None, Option(help="Also sweep with a verifier: nli.")] = None,
    threshold: Annotated[float | None, Option(help="Check this, not the configured one.")] = None,
    write: Annotated[Path | None, Option(help="Store the result in this config file.")] = None,
    check: Annotated[
        bool, Option("--check", help="Exit 1 unless the configured threshold meets the budget.")
    ] = False,
    save_judge: Annotated[Path | None, Option(help="Train a judge and save it here.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Find the threshold with the most right hits that keeps within an error budget."""
    from dataclasses import replace

    from semcache.cli.calibration_text import progress, show
    from semcache.evaluation.calibrate import DEFAULTS
    from semcache.evaluation.calibrate import calibrate as sweep
    from semcache.evaluation.calibration.pairs import read_pairs

    if check and write:
        raise ConfigError("--check tests the stored threshold and --write replaces it; use one")
    if check and threshold is None:
        config = config or Path("semcache.toml")
    config = config or write
    inputs = {path.resolve() for path in (pairs, config, write) if path}
    for output in (report, save_judge):
        if output and output.resolve() in inputs:
            raise InputError(f"that would overwrite {output}; give another name")

    configured = semantic_tools(config) if config else {}
    listed, notes = read_pairs(pairs)
    listed = _assigned(listed, tool, list(configured), notes)
    names = list(dict.fromkeys(pair.tool for pair in listed))
    if save_judge and len(names) > 1:
        raise InputError(f"a judge is for one tool; add --tool with {listing(names)}")
    known = [name for name in names if name in configured or not config]
    writable = semantic_tools(write) if write else known
    targets = [name for name in names if name in writable]
    if not targets:
        raise ConfigError(f"{write or config} has no semantic tool named {listing(names)}")
    if strangers := [name for name in names if name not in known]:
        notes.append(f"Not semantic in {config}, so swept with defaults: {listing(strangers)}.")

    given = {"model": model, "device": device, "verifier": verifier, "threshold": threshold}
    given = {key: value for key, value in given.items() if value is not None}
    if model and os.path.isdir(model):
        given["model"] = os.path.abspath(model)
    settings = {name: _changed(configured.get(name, DEFAULTS), given) for name in names}
    with progress(len(listed)) as advance:
        result = sweep(
            listed, settings, max_error=max_error, confidence=confidence, progress=advance
        )
    result = replace(result, notes=notes + result.notes)

    checks = {name: result.tools[name].check for name in targets} if check else {}
    passed = all(one.passed for one in checks.values())
    try:
        if as_json:
            typer.echo(json.dumps(result.to_dict() | ({"passed": passed} if check else {})))
        else:
            show(result, checks)
    finally:  # the files are written even if a pager has closed the pipe
        if report:
            from semcache.evaluation.reports.calibration import write_report

            write_report(result, report, pairs.name)
            typer.echo(f"Wrote {report}.", err=True)
        if write:
            _store(result, write, {name: settings[name] for name in targets})
        if save_judge:
            _train(listed, _changed(settings[names[0]], {"max_error": max_error}), save_judge)
    if not passed:
        raise typer.Exit(1)


def semantic_tools(path: Path) -> "dict[str, Semantic]":
    from semcache.declaring.config import load_config

    tools = load_config(path).tools
    if semantic := {name: policy.semantic for name, policy in tools.items() if policy.semantic}:
        return semantic
    raise ConfigError(f'{path} has no semantic tool; give one semantic = {{ fields = ["query"] }}')


def _assigned(
    pairs: "list[Pair]", tool: str | None, configured: list[str], notes: list[str]
) -> "list[Pair]":
    """Give pairs with no tool to the one that was named, or else to the config's only one."""
    owner = tool or (configured[0] if len(configured) == 1 else "")
    if configured and not owner and not all(pair.tool for pair in pairs):
        raise InputError(
            f"some pairs name no tool; add a tool column or --tool with {listing(configured)}"
        )
    pairs = [pair if pair.tool else pair._replace(tool=owner) for pair in pairs]
    kept = [pair for pair in pairs if not tool or pair.tool == tool]
    if not kept:
        found = listing(sorted({pair.tool for pair in pairs}))
        raise InputError(f"no pair is for the tool {tool!r}; choose {found}")
    if len(kept) < len(pairs):
        notes.append(f"Pairs left out because they are for other tools: {len(pairs) - len(kept)}.")
    return kept


def _changed(settings: "Semantic", changes: dict[str, Any]) -> "Semantic":
    return type(settings)(**dict(settings) | changes)


def _store(result: "Calibration", path: Path, settings: "dict[str, Semantic]") -> None:
    from semcache.evaluation.calibration.thresholds import write_settings

    stored = semantic_tools(path)
    updates: dict[str, dict[str, Any]] = {}
    for name, used in settings.items():
        group = result.tools[name]
        if group.recommended is None:
            typer.echo(f"Left {name!r} as it was in {path}: no threshold qualifies.", err=True)
            continue
        # The threshold holds only with the stages that it was measured with.
        stages = {key: getattr(used, key) for key in ("model", "guard", "verifier")}
        updates[name] = {
            **{key: value for key, value in stages.items() if value != getattr(stored[name], key)},
            "threshold": group.recommended.threshold,
            "calibrated_on": group.fingerprint,
        }
    if updates:
        write_settings(path, updates)
    for name, values in updates.items():
        typer.echo(f"Wrote the threshold {values['threshold']} for {name!r} to {path}.", err=True)


def _train(pairs: "list[Pair]", settings: "Semantic", path: Path) -> None:
    from semcache.semantic.judge.pairs import train_judge
    from semcache.semantic.matcher import Matcher

    typer.echo("Training a judge.", err=True)
    status = train_judge([pair[:3] for pair in pairs], Matcher(settings), path)
    typer.echo(f"Wrote a judge with {status.labels:,} labels to {path}.", err=True)


def listing(names: list[str]) -> str:
    return " or ".join(map(repr, names[:12])) + (" or others" if names[12:] else "")
