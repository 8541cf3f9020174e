"""One tool's judge: it scores matches, takes labels and trains. Thread-safe, and free of I/O."""

import logging
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from semcache.semantic.judge import features, model
from semcache.semantic.judge.budget import Allowance, Budget
from semcache.semantic.judge.common import Asked, CommonResults
from semcache.semantic.judge.examples import Examples
from semcache.semantic.judge.features import Groups, Pairing
from semcache.semantic.judge.labels import Example, Label
from semcache.semantic.judge.lexicon import Edits, Lexicon
from semcache.semantic.judge.profiles import Profile
from semcache.semantic.judge.saving import FORMAT, VERSION, Saved
from semcache.semantic.judge.status import JudgeStatus
from semcache.semantic.models.threads import Exiting, holding_exit
from semcache.support import forks

log = logging.getLogger("semcache")

PRIVATE_BYTES = 96 * 2**20  # for all tenants' lexicons and tables of results
SAVED_TENANT = "saved"


@dataclass(slots=True)
class Scored:
    pairing: Pairing
    features: list[float]
    edits: Edits
    lessons: int = 0
    plain: bool = False  # its result is empty or common
    varied: bool = False  # the tool has given several results; until then agreeing is no feat
    score: float = 0.0  # log odds of the same result
    verified: tuple[float, float] | None = None

    def example(self, same: bool) -> Example:
        rounded = [round(float(value), 4) for value in self.features]
        return Example(rounded, same, self.lessons, self.verified)


class _Private(NamedTuple):
    """What derives from a tenant's words, and so is used for that tenant alone."""

    lexicon: Lexicon
    results: CommonResults

    def size(self) -> int:
        return 4000 + self.lexicon.size + 1600 * len(self.results)


@dataclass(eq=False)
class Learner:
    max_error: float
    confidence: float
    inline: bool  # train in the caller's thread, for repeatable results

    def __post_init__(self) -> None:
        self._private: LRUCache[str, _Private] = LRUCache(PRIVATE_BYTES, _Private.size)
        self.after_fork()
        self.restart(None)
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._words_lock = threading.Lock()  # apart, as an event loop takes the other
        self._training = False

    def restart(self, saved: Saved | None) -> None:
        """Forget every label, and begin from a saved judge if there is one. Blocks."""
        budget = Budget(self.max_error, self.confidence, saved.trials if saved else ())
        examples, trained = Examples(), model.starting()
        examples.add(SAVED_TENANT, saved.examples if saved else ())
        if examples.due:
            trained = model.fit(*examples.take(), trained)
        with self._lock:
            self._budget, self._examples, self.model = budget, examples, trained
            self.labels = saved.labels if saved else 0

    def allowance(self, tenant: str) -> Allowance:
        with self._lock:
            return self._budget.allowance(tenant)

    def spend(self, tenant: str, scored: Scored) -> None:
        with self._lock:
            self._budget.spend(tenant, scored.score, scored.pairing.approved)

    def score_search(self, pairing: Pairing) -> Scored:
        """Several results may suit one search, so its matches are scored apart."""
        row = features.of_search(pairing)
        return Scored(pairing, row, edits={}, score=self.model.search_odds(row))

    def score(
        self, tenant: str, new: Profile, pairings: Sequence[Pairing], groups: Groups
    ) -> list[Scored]:
        """Each match is of another group. One with no result is scored by its texts alone."""
        rows = [Scored(pairing, *features.of_texts(new, pairing)) for pairing in pairings]
        answers = [answer for group in groups.values() if (answer := group[0].profile.answer)]
        with self._words_lock:
            lexicon, results = self._own(tenant)
            forecast = lexicon.forecast(new)
            for row in rows:
                if answer := row.pairing.profile.answer:
                    others = [other for other in answers if other.digest != answer.digest]
                    row.features += features.of_group(new, row.pairing, answer, groups)
                    row.features += lexicon.features(
                        forecast, row.pairing.profile, row.edits, others
                    )
                    row.lessons, row.plain = lexicon.lessons, results.says_nothing(answer)
                    row.varied = results.varied
        odds = self.model.odds([row.features for row in rows], rows[0].lessons)
        weights = [math.exp(min(each, 30.0)) for each in odds]
        for row, own, weight in zip(rows, odds, weights, strict=True):
            row.score = own - math.log1p(max(0.0, sum(weights) - weight))  # only one can be right
        return rows

    def add_verifier(self, scored: Scored, log_odds: float) -> None:
        scored.verified = (round(scored.score, 4), round(log_odds, 4))
        scored.score = self.model.with_verifier(scored.score, log_odds)

    def strangers(self, tenant: str, asked: Asked) -> list[str]:
        with self._words_lock:
            return self._own(tenant).results.strangers(asked)

    def see_call(self, tenant: str, new: Profile, asked: Asked, common: Iterable[bytes]) -> bool:
        """Note a fresh result, and say whether agreeing with it is evidence of sameness."""
        assert new.answer
        with self._words_lock:
            own = self._own(tenant)
            own.results.see(new.answer, asked)
            for digest in common:
                own.results.mark(digest)
            own.lexicon.see_call(new, new.answer)
            self._private[tenant] = own  # at its new size
            return not own.results.says_nothing(new.answer)

    def see_pair(self, tenant: str, scored: Scored, same: bool) -> None:
        with self._words_lock:
            self._own(tenant).lexicon.see_pair(scored.edits, scored.pairing.similarity, same)

    def learn(self, labels: Iterable[Label], *, wait: bool = False) -> None:
        for label in labels:
            with self._lock:
                self.labels += bool(label.examples)
                self._examples.add(label.tenant, label.examples)
                if label.trial and self._budget.add(label.tenant, label.trial):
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
            self._budget.report(tenant)

    def purge(self, tenant: str | None, *, labels: bool) -> None:
        """Drop what is known of a tenant's words, or with None of everyone's."""
        with self._words_lock, self._lock:
            if tenant is None:
                self._private.clear()
                return
            self._private.pop(tenant, None)
            if labels:
                self._examples.drop(tenant)
                self._budget.drop(tenant)

    def status(self) -> JudgeStatus:
        with self._lock:
            return self._budget.status(self.labels)

    def saved(self, model_signature: str, verifier: bool) -> Saved:
        with self._lock:
            rows = self._examples.all(), list(self._budget.trials)
        return Saved(FORMAT, VERSION, model_signature, verifier, self.labels, *rows)

    def _train(self, source: Examples) -> None:
        try:
            with self._lock:
                examples, weights = source.take()
            with holding_exit():
                trained = model.fit(examples, weights, model.starting())
            with self._lock:
                if source is self._examples:
                    self.model = trained
        except Exiting:
            pass
        except Exception as error:
            log.warning("a judge's training failed (%s); it keeps its last model", repr(error))
        finally:
            self._training = False

    def _own(self, tenant: str) -> _Private:
        if tenant not in self._private:
            self._private[tenant] = _Private(Lexicon(), CommonResults())
        return self._private[tenant]
