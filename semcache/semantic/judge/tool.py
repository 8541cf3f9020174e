"""Connect one tool's learner to the world: its saved file, other workers, audits and notices."""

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
from semcache.semantic.judge.learner import JudgeLearner
from semcache.semantic.judge.sharing import LabelFeed, hashed
from semcache.semantic.query import Query
from semcache.semantic.settings import Semantic
from semcache.semantic.thread_pools import ThreadPools
from semcache.stores.base import Owner, SharedStore, Store
from semcache.support import forks

log = logging.getLogger("semcache")

Notify = Callable[[str, Reason, str], None]  # takes a tool, a reason code and a message

# A new judge serves this many hits as if it were not there, and audits the next.
FIRST_HITS = 3

_NOTICES: dict[str, tuple[Reason, str]] = {
    "serving": ("judge_serving", "labels show its surest matches within {}; the judge now serves"),
    "learning": ("judge_tightened", "labels no longer show the judge's own matches within {}"),
    "stopped": ("judge_stopped", "audits show more than {} of hits wrong; semantic hits stop"),
}


class ToolJudge:
    """The judge of one version of one tool."""

    def __init__(
        self, query: Query, model_signature: str, store: Store, options: Options, notify: Notify
    ) -> None:
        settings = query.settings
        assert settings.max_error
        self.tool, self.settings, self.model_signature = query.tool, settings, model_signature
        self._notify, self._seed = notify, options.seed
        repeatable = options.seed is not None
        self.learner = JudgeLearner(settings.max_error, settings.confidence, inline=repeatable)
        self._feed = None
        if store.shared:
            name = hashed(query.tool, query.version, model_signature, _label_settings(settings))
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

    def should_audit(self, rate: float) -> bool:
        """Return True for about `rate` of the hits.

        This is systematic sampling with jitter. No gap is long, so a change is found soon.
        """
        if rate >= 1:
            return True
        self._until_audit -= rate
        if self._until_audit > 0:
            return False
        self._until_audit += self._random.uniform(0.75, 1.25)
        return True

    async def catch_up(self, io: Driver, threads: ThreadPools) -> None:
        """Load the saved judge, the first time, and then the other workers' labels."""
        if self._unloaded:
            self._unloaded = False
            if problem := await threads.run(io, self._load):
                log.warning("%s starts with no saved judge: %s", self.tool, problem)
                self._notify(self.tool, "judge_unusable", problem)
        if self._feed:
            records, restarted = await self._feed.read_new(io)
            if records or restarted:
                await threads.run(io, self._apply, records, restarted)
            self._caught_up = True

    async def publish(self, io: Driver, label: Label, owner: Owner) -> None:
        if self._feed:
            await self._feed.publish(io, label, owner)

    def allowance(self, tenant: str) -> Allowance:
        """Return what a tenant may be served, and give notice if its state has changed."""
        now = self.learner.allowance(tenant)
        if now.state_changed:
            reason, words = _NOTICES[now.state]
            self._notify(self.tool, reason, words.format(f"{100 * self.learner.max_error:g}%"))
        return now

    def purge(self, tenant: str | None, *, labels: bool) -> None:
        self.learner.purge(tenant, labels=labels)
        if labels and tenant is None:
            self.learner.restart(self._saved)

    def _load(self) -> str | None:
        """Start from the saved judge. Return what is wrong with it, if anything."""
        try:
            self._saved = read_saved(self.settings, self.model_signature)
        except ConfigError as error:
            return str(error)
        self.learner.restart(self._saved)
        return None

    def _apply(self, records: list[bytes], restarted: bool) -> None:
        """Learn from the feed's records, from the beginning if the feed has `restarted`."""
        assert self._feed
        if restarted:
            self.learner.restart(self._saved)
        # Starting up is like loading a model: the caller waits, and is then served.
        starting = restarted or not self._caught_up
        self.learner.learn(self._feed.labels(records, own=restarted), wait=starting)
        if not self._caught_up and self.learner.status().audits:
            # Join the other workers' rhythm. Otherwise a short-lived worker would audit none of
            # its hits, or too many.
            self.first_hits, self._until_audit = 0, self._random.random()


def read_saved(settings: Semantic, model_signature: str) -> saving.Saved:
    """Return a tool's saved judge. Raises `ConfigError` if it doesn't suit the tool's settings."""
    assert settings.judge is not None
    saved = saving.read(settings.judge)
    saved.check(settings.judge, model_signature, settings.verifier is not None)
    return saved


def _label_settings(settings: Semantic) -> tuple[object, ...]:
    """Return the settings that give labels their meaning. Only workers that agree share labels."""

    def named(value: object) -> object:
        if value is None or isinstance(value, str | SameResult):
            return value
        return getattr(value, "__qualname__", type(value).__qualname__)

    return (
        settings.fields,
        settings.threshold,
        settings.candidate_threshold,
        settings.max_error,
        named(settings.verifier),
        named(settings.same_result),
    )
