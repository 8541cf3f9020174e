"""How the judge does on recorded traffic, in cold passes through the real cache.

    python benchmarks/judge.py FOLDER [PART...]

FOLDER holds NAME.jsonl and NAME.toml for each trace. It prints one line of counts for each pass.
With --held-out, a trace starts from the weights that models/fit_judge.py fitted without it.
Passes share their embeddings and verifier scores, which depend on the texts alone.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import msgspec
import typer

from semcache import Cache, Semantic
from semcache.declaring.config import load_config
from semcache.semantic.judge import model as judge_model
from semcache.semantic.judge.tables import Agreements
from semcache.semantic.models.embedders import load_embedder
from semcache.semantic.models.nli import load_entailment

BUDGET, TIGHT_BUDGET = 0.05, 0.01
DRIFT_RATE = 0.3
RECURRING_CALLS, RECURRING_QUESTIONS, RECURRING_LIFETIME = 6000, 300, 300  # a call a second

Call = tuple[str, dict[str, Any], Any]  # tool, arguments, result


class Part(StrEnum):
    RECORDED = "recorded"  # every trace: with no judge, and at both budgets
    VERIFIER = "verifier"  # every trace, at both budgets
    RANDOM = "random"  # the first trace, as for drift
    DRIFT = "drift"
    SHUFFLES = "shuffles"  # every trace
    RECURRING = "recurring"  # every trace


class Remembering:
    """The default model, which embeds each text once over all the passes."""

    def __init__(self) -> None:
        model = load_embedder()
        self.fingerprint, self.embed = model.fingerprint, cache(model.embed)


@cache
def entailment(a: str, b: str) -> float:
    return load_entailment()(a, b)


@dataclass
class Outcome:
    repeats: int
    hits: int = 0
    audits: int = 0
    runs: int = 0  # of the tool
    first_judged: int | None = None
    estimate: float | None = None
    wrong_at: list[int] = field(default_factory=list)
    notices: list[tuple[str, int]] = field(default_factory=list)

    @property
    def error_rate(self) -> float:
        return len(self.wrong_at) / max(1, self.hits)

    @property
    def hit_rate(self) -> float:
        return (self.hits - len(self.wrong_at)) / max(1, self.repeats)

    def __str__(self) -> str:
        wrong = len(self.wrong_at)
        notices = "".join(f", {reason} at call {index}" for reason, index in self.notices)
        if self.first_judged is not None:
            notices += f", first hit beyond the guard's at call {self.first_judged}"
        if self.estimate is not None:
            notices += f", its own estimate {self.estimate:.1%} wrong"
        return (
            f"right {self.hits - wrong} of {self.repeats} ({self.hit_rate:.1%}), "
            f"wrong {wrong} ({self.error_rate:.1%}), audits {self.audits}{notices}"
        )


class Trace:
    def __init__(self, folder: Path, name: str, model: Remembering, held_out: Path | None) -> None:
        self.name, self._model, self._start = name, model, judge_model.starting()
        if held_out and (held_out / f"{name}.json").exists():
            self._start = judge_model.starting(held_out / f"{name}.json")
        rows = map(msgspec.json.decode, (folder / f"{name}.jsonl").read_bytes().splitlines())
        self.calls: list[Call] = [(row["tool"], row["args"], row["result"]) for row in rows]
        self._tool = self.calls[0][0]
        self._fields = load_config(folder / f"{name}.toml").tools[self._tool].semantic.fields

    def play(self, title: str, calls: list[Call], seed: int = 0, **settings: Any) -> Outcome:
        outcome = self.outcome(calls, seed, 1e6, settings)
        typer.echo(f"{self.name}, {title}: {outcome}")
        return outcome

    def outcome(self, *args: Any) -> Outcome:
        with mock.patch.object(judge_model, "starting", lambda: self._start):
            return self._play(*args)

    def _play(self, calls: list[Call], seed: int, ttl: float, settings: dict[str, Any]) -> Outcome:
        events: list[Any] = []
        index = 0
        semantic = Semantic(*self._fields, model=self._model, **settings)
        store = Cache(tenant="t", user="u", clock=lambda: index, seed=seed, on_event=events.append)
        store.declare(self._tool, ttl=ttl, scope="tenant", reads=[], semantic=semantic)
        outcome = Outcome(reworded(calls, self._fields))
        for index, (tool, arguments, result) in enumerate(calls):
            if store.call(tool, arguments, lambda result=result: result) != result and any(
                event.tier == "semantic" for event in events
            ):
                outcome.wrong_at.append(index)
            for event in events:
                if event.outcome == "notice":
                    outcome.notices.append((event.reason.removeprefix("judge_"), index))
                outcome.hits += event.outcome == "hit" and event.tier == "semantic"
                outcome.runs += event.outcome == "miss"
                outcome.audits += event.reason == "audit"
                if event.reason == "judged" and outcome.first_judged is None:
                    outcome.first_judged = index
            events.clear()
        if status := store.judges().get(self._tool):
            outcome.estimate = status.error_rate
        store.close()
        return outcome


def reworded(calls: list[Call], fields: tuple[str, ...]) -> int:
    """Calls with new text whose result an earlier call with the same other arguments had."""
    asked, answered, count = set(), set(), 0
    for tool, arguments, result in calls:
        others = {name: value for name, value in arguments.items() if name not in fields}
        question, answer = repr((tool, arguments)), repr((tool, others, result))
        count += question not in asked and answer in answered
        asked.add(question)
        answered.add(answer)
    return count


def recurring(calls: list[Call]) -> list[Call]:
    """Questions drawn by Zipf's law, each time in any one of their wordings."""
    wordings: dict[str, list[Call]] = {}
    for call in calls:
        wordings.setdefault(repr(call[2]), []).append(call)
    draws = random.Random(0)
    questions = draws.sample(list(wordings.values()), min(len(wordings), RECURRING_QUESTIONS))
    popularity = [1 / rank for rank in range(1, len(questions) + 1)]
    return [draws.choice(each) for each in draws.choices(questions, popularity, k=RECURRING_CALLS)]


def measure_recurring(trace: Trace) -> None:
    calls = recurring(trace.calls)

    def play(title: str, **settings: Any) -> None:
        outcome = trace.outcome(calls, 0, RECURRING_LIFETIME, settings)
        typer.echo(
            f"{trace.name}, recurring, {title}: the tool ran for {outcome.runs} of {len(calls)} "
            f"calls, and {len(outcome.wrong_at)} of {outcome.hits} semantic hits were wrong"
        )

    play("threshold and guard")
    for budget in (BUDGET, TIGHT_BUDGET):
        with mock.patch.object(Agreements, "note"):
            play(f"judge at {budget:.0%} that forgets pairs", max_error=budget)
        play(f"judge at {budget:.0%}", max_error=budget)


def with_random_results(calls: list[Call]) -> list[Call]:
    results = random.Random(0).sample([call[2] for call in calls], len(calls))
    return [(*call[:2], result) for call, result in zip(calls, results, strict=True)]


def with_drift(calls: list[Call], change_at: int, seed: int) -> Iterator[Call]:
    """From `change_at` on, a share of the calls have a result that no other call has."""
    draws = random.Random(f"drift {seed}")
    for index, call in enumerate(calls):
        changed = index >= change_at and draws.random() < DRIFT_RATE
        yield (*call[:2], f"{call[2]} #{index}") if changed else call


def measure_drift(trace: Trace, passes: int) -> None:
    change_at, wrong, stopped = len(trace.calls) // 2, [], 0
    for seed in range(passes):
        calls = list(with_drift(trace.calls, change_at, seed))
        outcome = trace.play(f"jump at call {change_at}", calls, seed, max_error=BUDGET)
        wrong.append(sum(index >= change_at for index in outcome.wrong_at))
        stopped += any(name == "stopped" and at >= change_at for name, at in outcome.notices)
    typer.echo(f"Stopped in {stopped} of {passes}. Wrong hits after the jump: {sorted(wrong)}")


def measure_shuffles(trace: Trace, passes: int) -> None:
    outcomes = []
    for seed in range(1, passes + 1):
        calls = random.Random(seed).sample(trace.calls, len(trace.calls))
        outcomes.append(trace.play(f"shuffle {seed}", calls, seed, max_error=BUDGET))
    hits = [outcome.hit_rate for outcome in outcomes]
    errors = [outcome.error_rate for outcome in outcomes]
    typer.echo(
        f"Within the budget in {sum(rate <= BUDGET for rate in errors)} of {passes}: right "
        f"{min(hits):.1%} to {max(hits):.1%}, wrong {min(errors):.1%} to {max(errors):.1%}"
    )


def main(
    folder: Path,
    parts: Annotated[list[Part] | None, typer.Argument(help="Default: all.")] = None,
    traces: Annotated[
        str, typer.Option(help="Names, with commas.")
    ] = "spider,weather,geography,atis",
    held_out: Annotated[Path | None, typer.Option(help="As fit_judge.py wrote it.")] = None,
    shuffles: Annotated[int, typer.Option(min=1)] = 20,
    jumps: Annotated[int, typer.Option(min=1)] = 5,
) -> None:
    parts, model = parts or list(Part), Remembering()
    loaded = [Trace(folder, name, model, held_out) for name in traces.split(",")]
    for trace in loaded if Part.RECORDED in parts else ():
        trace.play("threshold and guard", trace.calls)
        for budget in (BUDGET, TIGHT_BUDGET):
            trace.play(f"judge at {budget:.0%}", trace.calls, max_error=budget)
    for trace in loaded if Part.VERIFIER in parts else ():
        load_entailment()
        for budget in (BUDGET, TIGHT_BUDGET):
            settings = {"max_error": budget, "verifier": entailment, "verifier_timeout": 60.0}
            trace.play(f"judge and verifier at {budget:.0%}", trace.calls, **settings)
    if Part.RANDOM in parts:
        loaded[0].play("random results", with_random_results(loaded[0].calls), max_error=BUDGET)
    if Part.DRIFT in parts:
        measure_drift(loaded[0], jumps)
    for trace in loaded if Part.SHUFFLES in parts else ():
        measure_shuffles(trace, shuffles)
    for trace in loaded if Part.RECURRING in parts else ():
        measure_recurring(trace)


if __name__ == "__main__":
    typer.run(main)
