"""How the judge does on recorded traffic, in cold passes through the real cache.

    python -m benchmarks.quality.judge FOLDER [PART...]

FOLDER holds NAME.jsonl for each trace, and NAME.toml for all but those of search mode, whose calls
have a `query` and the ids of their `relevant` items. It prints one line of counts for each pass.
With --held-out, a trace starts from the weights that models/fit_judge.py fitted without it.
Passes share their embeddings, which depend on the texts alone.
"""

import random
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import msgspec
import typer
from msgspec.structs import replace

from semcache import Cache, Event, Semantic
from semcache.declaring.config import load_config
from semcache.semantic.judge import model as judge_model
from semcache.semantic.models.embedders import load_embedder

BUDGETS = (0.05, 0.01)
SHORT = 400  # calls
NOISES = (0.1, 0.3, 1.0)  # the shares of calls that get a result of their own
DRIFT = 0.3


class Part(StrEnum):
    RECORDED = "recorded"  # with no judge, and at each budget
    SHUFFLES = "shuffles"
    NOISY = "noisy"  # short shuffled streams, noisy from the first call
    DRIFT = "drift"  # shuffled, and noisy from half way
    SEARCH = "search"  # the traces of search mode, alone and at the first budget


class Call(msgspec.Struct):
    tool: str
    args: dict[str, Any]
    result: Any
    session: str | None = None
    relevant: list[Any] | None = None

    def finds_useful(self, result: Any) -> bool:
        return any(item["id"] in (self.relevant or ()) for item in result)


class SharedEmbedder:
    """The default model, which embeds each text once over all the passes."""

    def __init__(self) -> None:
        model = load_embedder()
        self.fingerprint, self.embed = model.signature, cache(model.embed)


@dataclass
class Outcome:
    budget: float | None
    rewordings: int | None  # None in search mode, where two wordings rarely share a whole result
    hits: int = 0
    wrong: int = 0  # by the tool's comparator
    worse: int = 0  # by the relevance labels
    better: int = 0
    audits: int = 0
    excess: float = 0.0  # the most wrong hits beyond the budget, at any point of the stream
    notices: list[str] = field(default_factory=list)

    def count_hit(self, call: Call, served: Any, right: bool) -> None:
        self.hits += 1
        self.wrong += not right
        self.excess = max(self.excess, self.wrong - (self.budget or 0.0) * self.hits)
        if call.relevant is not None:
            self.worse += call.finds_useful(call.result) > call.finds_useful(served)
            self.better += call.finds_useful(call.result) < call.finds_useful(served)

    def __str__(self) -> str:
        parts = [f"{self.hits} hits", f"{self.wrong} wrong ({self.wrong / max(1, self.hits):.1%})"]
        if self.rewordings is None:
            parts += [f"{self.worse} worse", f"{self.better} better"]
        else:
            share = (self.hits - self.wrong) / max(1, self.rewordings)
            parts.append(f"right for {share:.1%} of {self.rewordings} rewordings")
        if self.budget:
            parts += [f"{self.audits} audits", f"at most {self.excess:.1f} over the budget"]
        return ", ".join(parts + self.notices)


class Trace:
    def __init__(
        self, path: Path, model: SharedEmbedder, held_out: Path | None, *, search: bool = False
    ) -> None:
        self.name, self._model, self._search = path.stem, model, search
        weights = held_out / f"{self.name}.json" if held_out else None
        self._start = judge_model.starting(weights if weights and weights.exists() else None)
        self.calls = msgspec.json.Decoder(Call).decode_lines(path.read_bytes())
        self._tool = self.calls[0].tool
        self._fields = ("query",)
        if not search:
            self._fields = load_config(path.with_suffix(".toml")).tools[self._tool].semantic.fields

    def shuffled(self, seed: int) -> list[Call]:
        return random.Random(seed).sample(self.calls, len(self.calls))

    def play(self, title: str, calls: list[Call], budget: float | None, seed: int = 0) -> Outcome:
        with mock.patch.object(judge_model, "starting", lambda: self._start):
            outcome = self._play(calls, budget, seed)
        setting = f"judge at {budget:.0%}" if budget else "no judge"
        typer.echo(f"{self.name}, {title}, {setting}: {outcome}")
        return outcome

    def _play(self, calls: list[Call], budget: float | None, seed: int) -> Outcome:
        events: list[Event] = []
        semantic = Semantic(*self._fields, model=self._model, search=self._search, max_error=budget)
        outcome = Outcome(budget, None if self._search else rewordings(calls, self._fields))
        with Cache(clock=lambda: 0.0, seed=seed, on_event=events.append) as store:
            store.declare(self._tool, ttl=3600, scope="tenant", reads=[], semantic=semantic)
            for index, call in enumerate(calls):
                with store.session(tenant="t", user="u", id=call.session):
                    served = store.call(call.tool, call.args, lambda call=call: call.result)
                for event in events:
                    outcome.audits += event.reason == "audit"
                    if event.outcome == "notice":
                        outcome.notices.append(f"{event.reason} at call {index}")
                    elif event.outcome == "hit" and event.tier == "semantic":
                        right = semantic.same(served, call.result, call.args[self._fields[0]])
                        outcome.count_hit(call, served, right=right)
                events.clear()
        return outcome


def rewordings(calls: list[Call], fields: tuple[str, ...]) -> int:
    """Calls with new text whose result an earlier call with the same other arguments had."""
    asked, answered, count = set(), set(), 0
    for call in calls:
        others = {name: value for name, value in call.args.items() if name not in fields}
        question, answer = repr(call.args), repr((others, call.result))
        count += question not in asked and answer in answered
        asked.add(question)
        answered.add(answer)
    return count


def with_noise(calls: list[Call], share: float, seed: int, start: int = 0) -> list[Call]:
    """From `start` on, a share of the calls have a result that no other call has."""
    draws = random.Random(f"noise {seed}")
    return [
        replace(call, result=f"{call.result} #{index}")
        if index >= start and draws.random() < share
        else call
        for index, call in enumerate(calls)
    ]


def streams(trace: Trace, part: Part, seed: int) -> dict[str, list[Call]]:
    """The calls of each pass that a part makes from one shuffle, by its title."""
    calls = trace.shuffled(seed)
    if part is Part.NOISY:
        return {f"{share:.0%} noise": with_noise(calls[:SHORT], share, seed) for share in NOISES}
    if part is Part.DRIFT:
        return {"drift": with_noise(calls, DRIFT, seed, start=len(calls) // 2)}
    return {"shuffled": calls}


def measure(trace: Trace, part: Part, seeds: int) -> None:
    if part in (Part.RECORDED, Part.SEARCH):
        for budget in (None, *BUDGETS[: 1 if part is Part.SEARCH else None]):
            trace.play("as recorded", trace.calls, budget)
        return
    excesses = [
        round(trace.play(f"{title}, seed {seed}", calls, budget, seed).excess, 1)
        for seed in range(1, seeds + 1)
        for title, calls in streams(trace, part, seed).items()
        for budget in BUDGETS
    ]
    typer.echo(f"{trace.name}, {part}: wrong hits over the budget, at most: {sorted(excesses)}")


def main(
    folder: Path,
    parts: Annotated[list[Part] | None, typer.Argument(help="Default: all.")] = None,
    traces: Annotated[
        str, typer.Option(help="Names, with commas.")
    ] = "spider,weather,geography,atis,web_search",
    search_traces: Annotated[str, typer.Option(help="Names, with commas.")] = "stackfaq,bankfaq",
    held_out: Annotated[Path | None, typer.Option(help="As fit_judge.py wrote it.")] = None,
    seeds: Annotated[int, typer.Option(min=1)] = 3,
) -> None:
    model = SharedEmbedder()
    for part in parts or list(Part):
        search = part is Part.SEARCH
        for name in (search_traces if search else traces).split(","):
            measure(Trace(folder / f"{name}.jsonl", model, held_out, search=search), part, seeds)


if __name__ == "__main__":
    typer.run(main)
