"""The entry point to the judges: it keeps one for each tool and version in a cache."""

import os

from semcache.driver import Driver
from semcache.errors import ConfigError
from semcache.options import Options
from semcache.semantic.index.neighbours import Neighbours
from semcache.semantic.judge import saving
from semcache.semantic.judge.budget import JudgeStatus
from semcache.semantic.judge.call import JudgedCall
from semcache.semantic.judge.choosing import Choice
from semcache.semantic.judge.profiles import Profile
from semcache.semantic.judge.sharing import hashed
from semcache.semantic.judge.tables import MOST_PAIRS, Agreements, Table
from semcache.semantic.judge.tool import Notify, ToolJudge
from semcache.semantic.lookup import Lookup
from semcache.semantic.settings import Semantic
from semcache.stores.base import Owner, Store
from semcache.support.validation import suggestion

PROFILE_BYTES = 48 * 2**20  # for the profiles of recent entries, across all tools
REPORTABLE = 10_000  # recent hits that a report can be traced to


class Judges:
    """Creates each tool's judge on first use, and holds the tables that they all share."""

    def __init__(
        self, store: Store, options: Options, neighbours: Neighbours, notify: Notify
    ) -> None:
        self._store, self._options, self._notify = store, options, notify
        self._neighbours, self._agreements = neighbours, Agreements(MOST_PAIRS)
        self._profiles = Table(PROFILE_BYTES, Profile.size)
        self._declared: dict[str, int] = {}  # each tool, and its saved judge's number of labels
        self._judges: dict[tuple[str, str], ToolJudge] = {}  # by tool and version, oldest first
        self._served: Table[tuple[ToolJudge, str] | None] = Table(REPORTABLE)

    def declare(self, tool: str, settings: Semantic) -> None:
        """Record that a tool has a judge. Raises `ConfigError` if its saved one can't be read."""
        self._declared[tool] = 0 if settings.judge is None else saving.read(settings.judge).labels

    async def choice(self, io: Driver, lookup: Lookup) -> Choice:
        """Bring the tool's judge up to date, and return the object that decides this call."""
        query = lookup.query
        name = query.tool, query.version
        if (judge := self._judges.get(name)) is None:
            model_signature = lookup.matcher.model_signature
            judge = ToolJudge(query, model_signature, self._store, self._options, self._notify)
            judge = self._judges.setdefault(name, judge)
        await judge.catch_up(io, self._neighbours.threads)
        call = JudgedCall(
            query=query,
            lookup=lookup,
            judge=judge,
            tenant=_tenant(query.owner),
            profiles=self._profiles,
            agreements=self._agreements,
        )
        return Choice(call, self._served)

    def report_wrong(self, key: str) -> None:
        """Tell the judge that served the call with this key that its hit was wrong."""
        if served := self._served.get(key):
            self._served.put(key, None)  # a hit counts once
            judge, tenant = served
            judge.learner.report(tenant)
            judge.allowance(tenant)  # gives notice if the state has changed

    def purge(self, owner: Owner) -> None:
        """Forget what was learned from an owner's calls."""
        self._profiles.purge(owner)
        self._agreements.purge(owner)
        tenant = None if owner.tenant is None else _tenant(owner)
        for judge in list(self._judges.values()):
            if owner.tool in (None, judge.tool):
                judge.purge(tenant, labels=owner.user is None)

    def statuses(self) -> dict[str, JudgeStatus]:
        """Return the status of each tool's judge, including those that have seen no call."""
        idle = {
            tool: JudgeStatus(
                labels=labels, error_rate=None, error_low=None, error_high=None, state="learning"
            )
            for tool, labels in self._declared.items()
        }
        return idle | {tool: judge.learner.status() for tool, judge in self._latest().items()}

    def save(self, tool: str, path: str | os.PathLike[str]) -> None:
        """Write a tool's judge to a file."""
        judge = self._latest().get(tool)
        if judge is None and tool not in self._declared:
            hint = suggestion(tool, self._declared) if self._declared else "; set max_error"
            raise ConfigError(f"no tool named {tool!r} has a judge{hint}")
        if judge is None:
            raise ConfigError(
                f"the judge of {tool!r} has seen no call, so there is nothing to save"
            )
        verifier = judge.settings.verifier is not None
        saving.write(judge.learner.saved(judge.model_signature, verifier), path)

    def _latest(self) -> dict[str, ToolJudge]:
        """Return the judge of each tool's newest version."""
        return {judge.tool: judge for judge in list(self._judges.values())}


def _tenant(owner: Owner) -> str:
    """Return the hash by which labels name a tenant."""
    return hashed(owner.namespace, owner.tenant)[:16]
