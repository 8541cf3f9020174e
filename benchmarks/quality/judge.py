"""Count semantic hits and wrong hits with no judge, and with one at error budgets of 5% and 1%.

Each pass plays a recorded trace once through an empty cache, with a fixed seed. An audit counts as
a miss. It prints a line for each pass, which also says how far the wrong hits ever ran over the
budget. Searches are played in search mode, at 5% only.
"""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec

from benchmarks.commands import parser_for
from semcache import Cache, Event, Semantic
from semcache.declaring.config import load_config
from semcache.semantic.judge import model as judge_model
from semcache.semantic.models.embedders import load_embedder

BUDGETS = (0.05, 0.01)


class Call(msgspec.Struct):
    """One line of a trace. A search lists the ids of its `relevant` items."""

    tool: str
    args: dict[str, Any]
    result: Any
    session: str | None = None
    relevant: list[Any] | None = None

    def finds_useful(self, result: Any) -> bool:
        return any(item["id"] in (self.relevant or ()) for item in result)


class SharedEmbedder:
    """The default model, memoized so that all passes embed a text only once."""

    def __init__(self) -> None:
        model = load_embedder()
        self.fingerprint, self.embed = model.signature, cache(model.embed)


@dataclass
class Outcome:
    """The counts of one pass over a trace."""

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
    """One tool's recorded calls, which can be played with and without a judge."""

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

    def report(self, budget: float | None) -> None:
        with mock.patch.object(judge_model, "starting", lambda: self._start):
            outcome = self._play(budget)
        setting = f"judge at {budget:.0%}" if budget else "no judge"
        print(f"{self.name}, {setting}: {outcome}", flush=True)

    def _play(self, budget: float | None) -> Outcome:
        calls = self.calls
        events: list[Event] = []
        semantic = Semantic(*self._fields, model=self._model, search=self._search, max_error=budget)
        outcome = Outcome(budget, None if self._search else rewordings(calls, self._fields))
        with Cache(clock=lambda: 0.0, seed=0, on_event=events.append) as store:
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
    """Count the calls with a new text, but the result and other arguments of an earlier call."""
    asked, answered, count = set(), set(), 0
    for call in calls:
        others = {name: value for name, value in call.args.items() if name not in fields}
        question, answer = repr(call.args), repr((others, call.result))
        count += question not in asked and answer in answered
        asked.add(question)
        answered.add(answer)
    return count


def main() -> None:
    parser = parser_for("quality.judge", __doc__)
    add = parser.add_argument
    add("traces", nargs="+", type=Path, help="each NAME.jsonl, with its policy in NAME.toml")
    add("--search", action="store_true", help="labelled searches, which need no policy")
    add("--held-out", type=Path, help="start from the weights that fit_judge.py fitted without it")
    options = parser.parse_args()
    model = SharedEmbedder()
    budgets = BUDGETS[:1] if options.search else BUDGETS
    for path in options.traces:
        trace = Trace(path, model, options.held_out, search=options.search)
        for budget in (None, *budgets):
            trace.report(budget)


if __name__ == "__main__":
    main()
