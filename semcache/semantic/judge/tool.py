"""A tool's judge in service: it keeps up with the other workers, draws audits and gives notice."""

import logging
import random
from collections.abc import Callable
from typing import cast

from semcache.driver import Driver
from semcache.errors import ConfigError
from semcache.options import Options
from semcache.reasons import Reason
from semcache.semantic.comparators import SameResult
from semcache.semantic.judge import saving
from semcache.semantic.judge.budget import Allowance
from semcache.semantic.judge.labels import Label
from semcache.semantic.judge.learner import Learner
from semcache.semantic.judge.sharing import LabelFeed, hashed
from semcache.semantic.query import Query
from semcache.semantic.settings import Semantic
from semcache.semantic.workers import Workers
from semcache.stores.base import Owner, SharedStore, Store
from semcache.support import forks

log = logging.getLogger("semcache")

Notify = Callable[[str, Reason, str], None]

FIRST_HITS = 3  # that a new judge serves as if it were not there; the next is audited

_NOTICES: dict[str, tuple[Reason, str]] = {
    "serving": ("judge_serving", "labels show its surest matches within {}; the judge now serves"),
    "learning": ("judge_tightened", "labels no longer show the judge's own matches within {}"),
    "stopped": ("judge_stopped", "audits show more than {} of hits wrong; semantic hits stop"),
}


class ToolJudge:
    def __init__(
        self, query: Query, model_signature: str, store: Store, options: Options, notify: Notify
    ) -> None:
        settings = query.settings
        assert settings.max_error
        self.tool, self.settings, self.model_signature = query.tool, settings, model_signature
        self._notify, self._seed = notify, options.seed
        repeatable = options.seed is not None
        self.learner = Learner(settings.max_error, settings.confidence, inline=repeatable)
        self._feed = None
        if store.shared:
            name = hashed(query.tool, query.version, model_signature, _meaning(settings))
            self._feed = LabelFeed(cast(SharedStore, store), options.namespace, name, repeatable)
        self._saved: saving.Saved | None = None
        self._unloaded = settings.judge is not None
        self._caught_up = False
        self.first_hits = FIRST_HITS
        self.after_fork()
        self._until_audit = 0.0
        forks.watch(self)

    def after_fork(self) -> None:
        self._random = random.Random(None if self._seed is None else f"{self._seed} {self.tool}")
        self._until_audit = self._random.random()

    def audits(self, rate: float) -> bool:
        """Whether to audit this hit. The gaps are random but never long, to find a change soon."""
        if rate >= 1:
            return True
        self._until_audit -= rate
        if self._until_audit > 0:
            return False
        self._until_audit += self._random.uniform(0.75, 1.25)
        return True

    async def catch_up(self, io: Driver, workers: Workers) -> None:
        """Load the saved judge, the first time, and then the other workers' labels."""
        if self._unloaded:
            self._unloaded = False
            if problem := await workers.run(io, self._load):
                log.warning("%s starts with no saved judge: %s", self.tool, problem)
                self._notify(self.tool, "judge_unusable", problem)
        if self._feed:
            records, restarted = await self._feed.news(io)
            if records or restarted:
                await workers.run(io, self._apply, records, restarted)
            self._caught_up = True

    async def publish(self, io: Driver, label: Label, owner: Owner) -> None:
        if self._feed:
            await self._feed.publish(io, label, owner)

    def allowance(self, tenant: str) -> Allowance:
        """What a tenant may be served, with a notice if its state has changed."""
        now = self.learner.allowance(tenant)
        if now.news:
            reason, words = _NOTICES[now.state]
            self._notify(self.tool, reason, words.format(f"{100 * self.learner.max_error:g}%"))
        return now

    def purge(self, tenant: str | None, *, labels: bool) -> None:
        self.learner.purge(tenant, labels=labels)
        if labels and tenant is None:
            self.learner.restart(self._saved)

    def _load(self) -> str | None:
        try:
            self._saved = read_saved(self.settings, self.model_signature)
        except ConfigError as error:
            return str(error)
        self.learner.restart(self._saved)
        return None

    def _apply(self, records: list[bytes], restarted: bool) -> None:
        assert self._feed
        if restarted:
            self.learner.restart(self._saved)
        # Starting up is like loading a model: the caller waits, and is then served.
        starting = restarted or not self._caught_up
        self.learner.learn(self._feed.labels(records, own=restarted), wait=starting)
        if not self._caught_up and self.learner.status().audits:
            # Or short-lived workers would never audit, or do nothing else.
            self.first_hits, self._until_audit = 0, self._random.random()


def read_saved(settings: Semantic, model_signature: str) -> saving.Saved:
    assert settings.judge is not None
    saved = saving.read(settings.judge)
    saved.check(settings.judge, model_signature, settings.verifier is not None)
    return saved


def _meaning(settings: Semantic) -> tuple[object, ...]:
    """The settings that give labels their meaning. Workers that differ in one share none."""

    def named(value: object) -> object:
        if value is None or isinstance(value, str | SameResult):
            return value
        return getattr(value, "__qualname__", type(value).__qualname__)

    return (
        *(settings.fields, settings.threshold, settings.candidate_threshold, settings.max_error),
        *(named(settings.verifier), named(settings.same_result)),
    )
