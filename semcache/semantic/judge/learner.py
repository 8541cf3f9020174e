"""One tool's judge: it scores pairs, takes labels and trains. Thread-safe, and free of I/O."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from semcache.semantic.judge import model, saving
from semcache.semantic.judge.common import Asked, CommonResults
from semcache.semantic.judge.evidence import Evidence, Licence
from semcache.semantic.judge.examples import Examples
from semcache.semantic.judge.features import Pair, Rival, describe
from semcache.semantic.judge.labels import UNSCORED, Example, Label
from semcache.semantic.judge.lexicon import Lexicon
from semcache.semantic.judge.profiles import Answer, Profile
from semcache.semantic.judge.status import JudgeStatus
from semcache.support import forks

log = logging.getLogger("semcache")

MOST_PRIVATE = 200_000  # rows in all tenants' lexicons and tables of results
SWEEP_EVERY = 128  # calls
SAVED_TENANT = "saved"


@dataclass(slots=True)
class Scored:
    rival: Rival
    pair: Pair
    lessons: int
    estimate: model.Estimate
    plain: bool  # its result is empty or common
    verified: tuple[float, float] | None = None

    @property
    def score(self) -> float:
        return self.estimate.score

    def example(self, same: bool) -> Example:
        features = [round(float(value), 4) for value in self.pair.features]
        return Example(features, same, self.lessons, self.verified)


class _Private(NamedTuple):
    """What derives from a tenant's words, and so is used for that tenant alone."""

    lexicon: Lexicon
    results: CommonResults


@dataclass(eq=False)
class Learner:
    budget: float
    confidence: float
    inline: bool  # train in the caller's thread, for repeatable results
    _private: OrderedDict[str, _Private] = field(default_factory=OrderedDict)
    _calls: int = 0

    def __post_init__(self) -> None:
        self.after_fork()
        self.restart(None)
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._training = False

    def restart(self, saved: saving.Saved | None) -> None:
        """Forget every label, and begin from a saved judge if there is one. Blocks."""
        evidence, examples, trained = Evidence(self.budget, self.confidence), Examples(), None
        if saved:
            evidence.start_from(saved.trials)
            examples.add(SAVED_TENANT, saved.examples)
            trained = model.fit(*examples.take()) if examples.due else None
        with self._lock:
            self._evidence, self._examples, self.model = evidence, examples, trained
            self.labels = saved.labels if saved else 0

    def licence(self, tenant: str) -> Licence:
        return self._evidence.licence(tenant)

    def score(self, tenant: str, new: Profile, rivals: Sequence[Rival]) -> list[Scored]:
        with self._lock:
            lexicon, results = self._own(tenant)
        pairs, lessons, trained = describe(new, rivals, lexicon), lexicon.lessons, self.model
        estimates = [model.Estimate(UNSCORED, 0.0)] * len(pairs)
        if trained:
            estimates = trained.estimates([pair.features for pair in pairs], lessons)
        answers = (rival.profile.answer for rival in rivals)
        return [
            Scored(rival, pair, lessons, estimate, bool(answer and results.says_nothing(answer)))
            for rival, pair, estimate, answer in zip(rivals, pairs, estimates, answers, strict=True)
        ]

    def add_verifier(self, scored: Scored, log_odds: float) -> None:
        if trained := self.model:
            scored.verified = (round(scored.estimate.odds, 4), round(log_odds, 4))
            scored.estimate = trained.with_verifier(scored.estimate, log_odds)

    def strangers(self, tenant: str, asked: Asked) -> list[str]:
        with self._lock:
            return self._own(tenant).results.strangers(asked)

    def see_call(self, tenant: str, new: Profile, asked: Asked, common: Sequence[Answer]) -> bool:
        """Note a fresh result, and say whether agreeing with it is evidence of sameness."""
        assert new.answer
        with self._lock:
            lexicon, results = self._own(tenant)
            results.see(new.answer, asked)
            for answer in common:
                results.mark(answer)
            lexicon.see_call(new.texts, new.answer)
            self._calls += 1
            if self._calls % SWEEP_EVERY == 0:
                self._sweep()
            return not results.says_nothing(new.answer)

    def see_pair(self, tenant: str, new: Profile, scored: Scored, same: bool) -> None:
        profile, similarity, _ = scored.rival
        with self._lock:
            self._own(tenant).lexicon.see_pair(new, profile, scored.pair.edits, similarity, same)

    def learn(self, labels: Iterable[Label], *, wait: bool = False) -> None:
        for label in labels:
            with self._lock:
                self.labels += bool(label.examples)
                self._examples.add(label.tenant, label.examples)
                if label.trial and self._evidence.add(label.tenant, label.trial):
                    self._examples.fade()
        with self._lock:
            if self._training or not self._examples.due:
                return
            self._training, source = True, self._examples
        if self.inline or wait:
            self._train(source)
        else:
            name = "semcache-judge"
            threading.Thread(target=self._train, args=(source,), name=name, daemon=True).start()

    def report(self, tenant: str) -> None:
        with self._lock:
            self._evidence.report(tenant)

    def purge(self, tenant: str | None, *, labels: bool) -> None:
        """Drop what is known of a tenant's words, or with None of everyone's."""
        with self._lock:
            if tenant is None:
                self._private.clear()
                return
            self._private.pop(tenant, None)
            if labels:
                self._examples.drop(tenant)
                self._evidence.drop(tenant)

    def status(self) -> JudgeStatus:
        with self._lock:
            return self._evidence.status(self.labels)

    def saved(self, fingerprint: str, verifier: bool) -> saving.Saved:
        with self._lock:
            rows = self._examples.all(), list(self._evidence.trials)
        return saving.Saved(
            saving.FORMAT, saving.VERSION, fingerprint, verifier, self.labels, *rows
        )

    def _train(self, source: Examples) -> None:
        try:
            with self._lock:
                examples, weights = source.take()
            trained = model.fit(examples, weights)
            with self._lock:
                if source is self._examples:
                    self.model = trained
        except Exception as error:
            log.warning("a judge's training failed (%s); it keeps its last model", repr(error))
        finally:
            self._training = False

    def _own(self, tenant: str) -> _Private:
        if tenant not in self._private:
            self._private[tenant] = _Private(Lexicon(), CommonResults())
        self._private.move_to_end(tenant)
        return self._private[tenant]

    def _sweep(self) -> None:
        """Keep the most recently active tenants that fit."""
        room = MOST_PRIVATE
        for tenant, (lexicon, results) in list(reversed(self._private.items())):
            room -= 100 + len(lexicon) + 4 * len(results)
            if room < 0:
                del self._private[tenant]
