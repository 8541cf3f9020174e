"""What the labels so far allow each tenant to be served.

A tenant is served on its own evidence, or on a pool of which no tenant supplies more than half.
So a tenant can neither earn trust for the others by itself, nor lose it for them. The pool's
word, like a saved judge's, holds for a tenant only until its own labels speak against it.
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from typing import NamedTuple

from semcache.semantic.judge import bound
from semcache.semantic.judge.drift import Drift
from semcache.semantic.judge.labels import Trial
from semcache.semantic.judge.status import JudgeStatus, State

AUDITS = 0.1
AUDITS_IN_DOUBT = 0.4
MOST_TENANTS = 2000
POOL_WINDOW = 400  # the labels over which a tenant's share of the pool is counted
POOL_HEAD_START = 10
RECENT = 500  # labels behind the reported error rate
RECENT_AFTER_ALARM = 20
MOST_SAVED = 5000


class Licence(NamedTuple):
    """What one tenant may be served now."""

    levels: int  # how many have passed
    least: float  # the score from which the judge serves
    alarmed: bool  # audits have shown the budget broken, so the guard's word is not enough
    audits: float

    @property
    def state(self) -> State:
        return "serving" if self.levels else "stopped" if self.alarmed else "learning"


class _Account:
    def __init__(self, budget: float, risk: float, alarmed: bool) -> None:
        self.bound = bound.Bound(budget)
        self._credit = bound.Bound.on_credit(budget, risk)
        self.drift = Drift(budget)
        self.alarmed = alarmed
        self._lapsed = False

    def levels(self, lent: int) -> int:
        """How many levels it may serve, given how many the pool has passed."""
        return max(self.bound.passed, 0 if self.alarmed else min(lent, self._credit.passed))

    def add(self, trial: Trial, risk: float, lent: int = 0) -> None:
        served = self.levels(lent)
        self.bound.add(trial, risk)
        self._credit.add(trial, risk)
        self._lapsed = bool(served) and not self.levels(lent)
        if trial.audit:
            self.drift.add(trial.wrong)

    def excuse(self) -> None:
        self._lapsed = False
        self.drift.clear()

    @property
    def broken(self) -> bool:
        return self._lapsed or self.drift.alarmed


class Evidence:
    def __init__(self, budget: float, confidence: float) -> None:
        self._budget = budget
        self._confidence = confidence
        self._pool = self._open()
        self._tenants: OrderedDict[str, _Account] = OrderedDict()
        self._pooled: deque[str] = deque()
        self._shares: Counter[str] = Counter()
        self._recent: deque[bool] = deque(maxlen=RECENT)
        self._audits = 0
        self.trials: deque[Trial] = deque(maxlen=MOST_SAVED)  # those that a saved judge carries

    def licence(self, tenant: str) -> Licence:
        own = self._tenants.get(tenant)
        accounts = [own] if own and own.alarmed else [self._pool, own or self._pool]
        lent = self._pool.bound.passed
        levels = own.levels(lent) if own else lent
        return Licence(
            levels,
            bound.threshold(levels - 1, self._budget) if levels else float("inf"),
            any(account.alarmed for account in accounts),
            AUDITS_IN_DOUBT if any(account.drift.suspicious for account in accounts) else AUDITS,
        )

    def add(self, tenant: str, trial: Trial) -> bool:
        """Say whether this raised an alarm."""
        self._note(trial)
        own = self._own(tenant)
        # With several tenants there are two ways to pass, so each gets half of the risk.
        risk = (1 - self._confidence) / min(2, len(self._tenants))
        own.add(trial, risk, self._pool.bound.passed)
        pooled = not own.alarmed and self._admit(tenant)
        if pooled:
            self._pool.add(trial, risk)
        if pooled or len(self._tenants) == 1:
            self.trials.append(trial)
        return self._check(tenant)

    def report(self, tenant: str) -> None:
        """A hit was reported wrong. Any hit can be, so it counts as that share of an audit."""
        self._own(tenant).drift.add(True, AUDITS)
        self._check(tenant)

    def start_from(self, trials: Iterable[Trial]) -> None:
        """Take a saved judge's record. It is from other traffic, so audits soon outweigh it."""
        for trial in trials:
            self._pool.bound.add(trial, 1 - self._confidence)
            self.trials.append(trial)
        self._pool.bound.discount(1 - self._confidence)

    def drop(self, tenant: str) -> None:
        self._tenants.pop(tenant, None)

    def status(self, labels: int) -> JudgeStatus:
        states = Counter(self.licence(tenant).state for tenant in self._tenants or [""])
        state: State = "serving" if states["serving"] else "learning"
        if states["stopped"] and not states["serving"]:
            state = "stopped"
        rate = low = high = None
        if self._recent:
            wrong, total = sum(self._recent), len(self._recent)
            rate, (low, high) = wrong / total, bound.interval(wrong, total, self._confidence)
        return JudgeStatus(labels, rate, low, high, state, self._audits, states["stopped"])

    def _note(self, trial: Trial) -> None:
        self._audits += trial.audit
        # Before it serves, the rate is that of the first level, which it would serve.
        if trial.audit or (trial.weight == 1 and trial.score >= bound.threshold(0, self._budget)):
            self._recent.append(trial.wrong)

    def _open(self, alarmed: bool = False) -> _Account:
        return _Account(self._budget, 1 - self._confidence, alarmed)

    def _own(self, tenant: str) -> _Account:
        if tenant not in self._tenants:
            self._tenants[tenant] = self._open()
            if len(self._tenants) > MOST_TENANTS:
                self._tenants.popitem(last=False)
        self._tenants.move_to_end(tenant)
        return self._tenants[tenant]

    def _admit(self, tenant: str) -> bool:
        """Decided by the past alone, never by the label, so that the pool is not biased."""
        if 2 * self._shares[tenant] >= len(self._pooled) + POOL_HEAD_START:
            return False
        self._pooled.append(tenant)
        self._shares[tenant] += 1
        if len(self._pooled) > POOL_WINDOW:
            self._shares -= Counter([self._pooled.popleft()])
        return True

    def _check(self, tenant: str) -> bool:
        """After an alarm the old evidence describes a tool that is gone, so it is dropped."""
        if self._tenants[tenant].broken:
            self._tenants[tenant] = self._open(alarmed=True)
            self._pool.excuse()  # the errors are put down to this tenant
            if len(self._tenants) > 1:
                return False
        elif self._pool.broken:
            self._pool = self._open(alarmed=True)
            for name, account in self._tenants.items():
                self._tenants[name] = self._open(account.alarmed)
        else:
            return False
        self._recent = deque(list(self._recent)[-RECENT_AFTER_ALARM:], RECENT)
        self.trials.clear()
        return True
