"""`semcache calibrate`: finds a safe threshold from a trace or from labelled pairs."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from semcache.cli.shared import AsJson, check_outputs, listing, semantic_tools
from semcache.errors import ConfigError, InputError
from semcache.support.words import counted

if TYPE_CHECKING:
    from semcache.evaluation.calibrate.pairs import Pair
    from semcache.evaluation.calibrate.results import Calibration
    from semcache.semantic.settings import Semantic


def calibrate(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="TRACE|PAIRS",
            help="Recorded calls, or labelled pairs with the columns a, b and same.",
        ),
    ],
    max_error: Annotated[float, Option(help="The share of hits that may be wrong.")] = 0.05,
    confidence: Annotated[
        float, Option(help="How sure it must be that errors keep within --max-error.")
    ] = 0.9,
    config: Annotated[Path | None, Option(help="Take each tool's settings from here.")] = None,
    tool: Annotated[
        str | None,
        Option(help="Calibrate only this tool. Pairs that name no tool count as its own."),
    ] = None,
    model: Annotated[
        str | None, Option(help="The embedding model: a Hugging Face name or a folder.")
    ] = None,
    device: Annotated[str | None, Option(help="For PyTorch models: cpu, cuda, mps.")] = None,
    verifier: Annotated[
        str | None, Option(help="Also try a second model that checks each match: nli.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Test this threshold in place of the configured one.")
    ] = None,
    write: Annotated[Path | None, Option(help="Store the result in this config file.")] = None,
    check: Annotated[
        bool, Option("--check", help="Exit 1 unless the configured threshold meets the budget.")
    ] = False,
    save_judge: Annotated[Path | None, Option(help="Train a judge and save it here.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the threshold with the most right hits that keeps within an error budget."""
    from semcache.cli.calibration_text import show
    from semcache.evaluation.calibrate.pairs import is_trace
    from semcache.evaluation.replay.variants import changed

    if check and write:
        raise ConfigError("--check tests the stored threshold and --write replaces it; use one")
    from_trace = is_trace(source)
    config = config or write
    if from_trace or (check and threshold is None):
        config = config or Path("semcache.toml")
    check_outputs([report, save_judge], [source, config, write])
    given = {"model": model, "device": device, "verifier": verifier, "threshold": threshold}
    given = {key: value for key, value in given.items() if value is not None}
    if model and os.path.isdir(model):
        given["model"] = os.path.abspath(model)

    job = _Job(
        source=source,
        config=config,
        write=write,
        tool=tool,
        changes=given,
        max_error=max_error,
        confidence=confidence,
    )
    pairs: list[Pair] = []
    if from_trace and save_judge:
        raise ConfigError("to train a judge on a trace, use `semcache replay --save-judge`")
    if from_trace:
        result, settings = _from_trace(job)
    else:
        result, settings, pairs = _from_pairs(job, one_tool=save_judge is not None)
    targets = job.targets(list(result.tools))

    checks = {name: result.tools[name].check for name in targets} if check else {}
    passed = all(one.passed for one in checks.values())
    try:
        if as_json:
            typer.echo(json.dumps(result.to_dict() | ({"passed": passed} if check else {})))
        else:
            show(result, checks)
    finally:  # the files are written even if a pager has closed the pipe
        if report:
            from semcache.evaluation.calibrate.report import write_report

            write_report(result, report, source.name)
            typer.echo(f"Wrote {report}.", err=True)
        if write:
            _store(result, write, {name: settings[name] for name in targets})
        if save_judge:
            _train(pairs, changed(settings[targets[0]], {"max_error": max_error}), save_judge)
    if not passed:
        raise typer.Exit(1)


@dataclass
class _Job:
    """The command's options, as calibrating on a trace and on pairs both need them."""

    source: Path
    config: Path | None
    write: Path | None
    tool: str | None
    changes: dict[str, Any]  # to every tool's semantic settings
    max_error: float
    confidence: float

    def targets(self, names: list[str]) -> list[str]:
        """Return the tools among these whose thresholds are to be checked or written."""
        path = self.write or self.config
        stored = semantic_tools(path) if path else names
        if targets := [name for name in names if name in stored]:
            return targets
        raise ConfigError(f"{path} has no semantic tool named {listing(names)}")


def _from_trace(job: _Job) -> "tuple[Calibration, dict[str, Semantic]]":
    """Calibrate on recorded calls. Also return the settings that each tool was played with."""
    from semcache.cli.calibration_text import progress
    from semcache.declaring.config import load_config
    from semcache.evaluation.calibrate import calibrate_trace
    from semcache.evaluation.replay.variants import with_semantic

    assert job.config
    job.targets(list(semantic_tools(job.config)))  # to refuse now what would be refused later
    config = with_semantic(load_config(job.config), job.changes)
    with progress("Playing the trace at each threshold") as report:
        result = calibrate_trace(
            job.source,
            config,
            tool=job.tool,
            max_error=job.max_error,
            confidence=job.confidence,
            progress=report,
        )
    return result, {name: each.semantic for name, each in config.tools.items() if each.semantic}


def _from_pairs(job: _Job, one_tool: bool) -> "tuple[Calibration, dict[str, Semantic], list[Pair]]":
    """Calibrate on labelled pairs. Also return each tool's settings, and the pairs used."""
    from semcache.cli.calibration_text import progress
    from semcache.evaluation.calibrate import DEFAULTS
    from semcache.evaluation.calibrate import calibrate as sweep
    from semcache.evaluation.calibrate.pairs import read_pairs
    from semcache.evaluation.replay.variants import changed

    configured = semantic_tools(job.config) if job.config else {}
    pairs, notes = read_pairs(job.source)
    pairs = _assigned(pairs, job.tool, list(configured), notes)
    names = list(dict.fromkeys(pair.tool for pair in pairs))
    if one_tool and len(names) > 1:
        raise InputError(f"a judge is for one tool; add --tool with {listing(names)}")
    job.targets(names)  # to refuse now what would be refused later
    if job.config and (strangers := [name for name in names if name not in configured]):
        notes.append(f"Not semantic in {job.config}, so swept with defaults: {listing(strangers)}.")

    settings = {name: changed(configured.get(name, DEFAULTS), job.changes) for name in names}
    with progress(f"Scoring {counted(len(pairs), 'pair')}") as report:
        done = 0

        def advance(more: int) -> None:
            nonlocal done
            report(done := done + more, len(pairs))

        result = sweep(
            pairs, settings, max_error=job.max_error, confidence=job.confidence, progress=advance
        )
    return replace(result, notes=notes + result.notes), settings, pairs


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


def _store(result: "Calibration", path: Path, settings: "dict[str, Semantic]") -> None:
    """Write each tool's recommended threshold to the config file."""
    from semcache.evaluation.calibrate.thresholds import write_settings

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
            "calibrated_on": group.model_signature,
        }
    if updates:
        write_settings(path, updates)
    for name, values in updates.items():
        typer.echo(f"Wrote the threshold {values['threshold']} for {name!r} to {path}.", err=True)


def _train(pairs: "list[Pair]", settings: "Semantic", path: Path) -> None:
    """Train a judge on the pairs, and save it."""
    from semcache.semantic.judge.pairs import train_judge
    from semcache.semantic.matcher import Matcher

    typer.echo("Training a judge.", err=True)
    status = train_judge([(pair.a, pair.b, pair.same) for pair in pairs], Matcher(settings), path)
    typer.echo(f"Wrote a judge with {status.labels:,} labels to {path}.", err=True)
