"""The learning part of one tool's judge, which scores matches and trains on labels."""

import logging
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from semcache.semantic.judge import features, model
from semcache.semantic.judge.budget import Allowance, ErrorBudget, JudgeStatus
from semcache.semantic.judge.common import CommonResults, RecentCall
from semcache.semantic.judge.examples import TrainingSet
from semcache.semantic.judge.features import Groups, Pairing
from semcache.semantic.judge.labels import Label, TrainingExample
from semcache.semantic.judge.lexicon import Edits, Lexicon
from semcache.semantic.judge.profiles import Profile
from semcache.semantic.judge.saving import FORMAT, VERSION, Saved
from semcache.semantic.models.threads import Exiting, holding_exit
from semcache.support import forks
from semcache.support.threads import in_thread

log = logging.getLogger("semcache")

PRIVATE_BYTES = 96 * 2**20  # for all tenants' lexicons and tables of results
SAVED_TENANT = "saved"  # owns the examples of a saved judge


@dataclass(slots=True)
class Scored:
    """A match with its features and its score."""

    pairing: Pairing
    features: list[float]
    edits: Edits
    pairs_seen: int = 0  # by the lexicon, when it was scored
    common: bool = False  # its result is empty or common
    varied: bool = False  # the tool has given several results; before that all would agree
    score: float = 0.0  # log odds of the same result
    verified: tuple[float, float] | None = None  # the model's and the verifier's log odds

    def example(self, same: bool) -> TrainingExample:
        """Return the match as a training example, now that its outcome is known."""
        rounded = [round(float(value), 4) for value in self.features]
        return TrainingExample(
            features=rounded, same=same, pairs_seen=self.pairs_seen, verified=self.verified
        )


class _TenantWords(NamedTuple):
    """What was learned from one tenant's words, and so is used for that tenant alone."""

    lexicon: Lexicon
    results: CommonResults

    def size(self) -> int:
        """Return its rough size in bytes."""
        return 4000 + self.lexicon.size + 1600 * len(self.results)


@dataclass(eq=False)
class JudgeLearner:
    """Holds a judge's model, training set and error budget. It is thread-safe and does no I/O."""

    max_error: float
    confidence: float
    inline: bool  # train in the caller's thread, for repeatable results

    def __post_init__(self) -> None:
        self._private: LRUCache[str, _TenantWords] = LRUCache(PRIVATE_BYTES, _TenantWords.size)
        self.after_fork()
        self.restart(None)
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._words_lock = threading.Lock()  # for slower work; an event loop takes `_lock`
        self._training = False

    def restart(self, saved: Saved | None) -> None:
        """Forget every label, and begin from a saved judge if there is one. Blocks."""
        budget = ErrorBudget(self.max_error, self.confidence, saved.trials if saved else ())
        examples, trained = TrainingSet(), model.starting()
        examples.add(SAVED_TENANT, saved.examples if saved else ())
        if examples.due:
            rows, weights = examples.take()
            trained = model.fit(rows, weights, trained)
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
        """Score one match in search mode, by itself, as several results may suit one search."""
        row = features.of_search(pairing)
        return Scored(pairing, row, edits={}, score=self.model.search_odds(row))

    def score(
        self, tenant: str, new: Profile, pairings: Sequence[Pairing], groups: Groups
    ) -> list[Scored]:
        """Score matches that compete to answer the `new` call. Each is from another group.

        A match with no result, as from a labelled pair, is scored by its texts alone.
        """
        rows = []
        for pairing in pairings:
            values, edits = features.of_texts(new, pairing)
            rows.append(Scored(pairing, values, edits))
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
                    row.pairs_seen, row.common = lexicon.pairs_seen, results.is_common(answer)
                    row.varied = results.varied
        odds = self.model.odds([row.features for row in rows], rows[0].pairs_seen)
        weights = [math.exp(min(each, 30.0)) for each in odds]
        for row, own, weight in zip(rows, odds, weights, strict=True):
            # At most one group can be right, so these are the log odds under a softmax.
            row.score = own - math.log1p(max(0.0, sum(weights) - weight))
        return rows

    def add_verifier(self, scored: Scored, log_odds: float) -> None:
        """Update a match's score with the verifier's log odds."""
        scored.verified = (round(scored.score, 4), round(log_odds, 4))
        scored.score = self.model.with_verifier(scored.score, log_odds)

    def strangers(self, tenant: str, asked: RecentCall) -> list[str]:
        with self._words_lock:
            return self._own(tenant).results.strangers(asked)

    def observe_call(
        self, tenant: str, new: Profile, asked: RecentCall, common: Iterable[bytes]
    ) -> bool:
        """Learn from a fresh result. Return True if to agree with it is evidence of sameness.

        `common` holds the digests of results that the tool's comparator has shown to be common.
        """
        assert new.answer
        with self._words_lock:
            own = self._own(tenant)
            own.results.observe(new.answer, asked)
            for digest in common:
                own.results.mark(digest)
            own.lexicon.observe_call(new, new.answer)
            self._private[tenant] = own  # so that the cache measures its size again
            return not own.results.is_common(new.answer)

    def observe_pair(self, tenant: str, scored: Scored, same: bool) -> None:
        """Teach the tenant's lexicon whether this change of wording changed the result."""
        with self._words_lock:
            self._own(tenant).lexicon.observe_pair(scored.edits, scored.pairing.similarity, same)

    def learn(self, labels: Iterable[Label], *, wait: bool = False) -> None:
        """Add labels, and train again if enough are new: in the background, unless `wait`."""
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
            in_thread(self._train, source, name="semcache-judge")

    def report(self, tenant: str) -> None:
        with self._lock:
            self._budget.report(tenant)

    def purge(self, tenant: str | None, *, labels: bool) -> None:
        """Forget a tenant's words, and with `labels` its labels too. None forgets all words."""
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
        """Return all that a file needs to start a judge like this one."""
        with self._lock:
            return Saved(
                format=FORMAT,
                version=VERSION,
                model_signature=model_signature,
                verifier=verifier,
                labels=self.labels,
                examples=self._examples.all(),
                trials=list(self._budget.trials),
            )

    def _train(self, source: TrainingSet) -> None:
        """Fit a new model, and use it unless a restart has replaced the training set meanwhile."""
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

    def _own(self, tenant: str) -> _TenantWords:
        if tenant not in self._private:
            self._private[tenant] = _TenantWords(Lexicon(), CommonResults())
        return self._private[tenant]
