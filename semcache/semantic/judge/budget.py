"""How the error budget is spent: what each tenant may be served, given the labels so far.

Each tenant has an account of its hits, whichever stage approved them. Its balance is the wrong
hits that the budget allows, less those that are likely to have been served. The lower the balance,
the safer a match must be, and the more hits are audited.

A tenant's belief about errors starts from a pool to which no tenant supplies more than half, so
one tenant can neither earn trust for the others nor stop them.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from msgspec.structs import replace

from semcache.semantic.judge import curves
from semcache.semantic.judge.labels import Trial
from semcache.semantic.judge.model import Array
from semcache.semantic.judge.status import JudgeStatus, State

PLAUSIBLE = 0.0  # lower scores are never served, so their labels would only bend the curves
SURE = 6.0  # the judge serves once matches with this score are shown to be within the budget
PEAK_FADING = 0.05  # for each label
FEWEST, FEWEST_AFTER_ALARM = 10, 60  # labels for that
LABEL_MEMORY, HIT_MEMORY = 600, 2000  # older ones fade, as the model and the traffic move on
# How far below zero the balance may go. It is an estimate, so this is less than the six promised.
SLACK = 4.0

# The chance of error that one hit may have, in budgets: once the slack is gone, at a balance of
# zero, and at most.
SAFEST, LEAST, MOST = 0.8, 1.1, 6.0
SPENDING = 0.03  # the share of the balance that one hit may take
RISKIEST = 0.35  # the chance of error that no hit may pass

# The audits to expect before wrong hits could use up the balance and the slack.
AUDITS_IN_ROOM = 2.0
FEWEST_AUDITS, MOST_AUDITS = 0.05, 0.6  # as a share of would-be hits
FOLLOW_UPS = 5  # would-be hits that are all audited after a wrong one

JUMP = 0.3  # the change that audits look out for: this share of right hits turns wrong
SUSPICION, ALARM = 1.4, 6.0  # log likelihood ratios
REPORTS_ALARM = 10.0  # hits reported wrong, beyond one and a half times the budget
HITS_AFTER_ALARM = 20

MOST_TENANTS = 1000
POOL_WINDOW = 400  # the labels over which a tenant's share of the pool is counted
POOL_HEAD_START = 10
OWN_WAY = 0.05  # the chance that a tenant is unlike the pool
MOST_SAVED = 5000
SAVED_WORTH = 200  # labels of this traffic that a saved record counts as, at most


class Allowance(NamedTuple):
    """What one tenant may be served now."""

    state: State
    belief: Array
    limit: float  # the greatest chance of error for a hit on the judge's word
    vouched_limit: float  # for one that the guard, search mode or an earlier agreement vouches for
    news: bool  # the state has changed since the last allowance
    audits: float  # the share of would-be hits to audit

    def error(self, score: float, approved: bool) -> float:
        return float(self.belief @ curves.errors(score, approved))


def _audit_share(room: float) -> float:
    """Audit often enough to notice wrong hits before there are `room` more of them."""
    return min(max(AUDITS_IN_ROOM / max(room, 1.0), FEWEST_AUDITS), MOST_AUDITS)


class _Evidence:
    """Labels as a log likelihood for each curve, and a CUSUM test for a change in the tool."""

    def __init__(self) -> None:
        self.total, self._suspect = np.zeros_like(curves.PRIOR), np.zeros_like(curves.PRIOR)
        self.change = 0.0
        self.count = 0

    def add(self, trial: Trial) -> None:
        if trial.expected:
            ratio = 1 - JUMP + trial.wrong * JUMP / trial.expected
            self.change = max(0.0, self.change + math.log(ratio))
        if not self.change:
            self._suspect = np.zeros_like(curves.PRIOR)
        if trial.score is not None and (trial.score >= PLAUSIBLE or trial.approved):
            errors = curves.errors(trial.score, trial.approved)
            likelihood = np.log(errors if trial.wrong else 1 - errors)
            self.count += 1
            self.total = self.total * (1 - 1 / LABEL_MEMORY) + likelihood
            self._suspect = self._suspect + likelihood

    def restart(self) -> None:
        """Keep only what came since the change: the rest describes a tool that is gone."""
        self.total, self.change, self.count = self._suspect, 0.0, 0


class _Account:
    def __init__(self) -> None:
        self.state: State = "learning"
        self.told: State | None = None
        self.evidence = _Evidence()
        self.alone = False  # it has been stopped, so the pool no longer speaks for it
        self.hits = self.reports = 0.0
        self.follow_ups = 0  # those still due
        self.peak = SURE  # the best recent score
        self.wrong = np.zeros_like(curves.PRIOR)  # how many of the hits, by each curve
        self.belief: Array | None = None  # None once a label has outdated it
        self.pool_seen: Array | None = None  # the pool as it was for that belief

    def scale(self, share: float) -> None:
        self.hits, self.wrong = self.hits * share, self.wrong * share

    def wrong_hits(self, belief: Array) -> tuple[float, float]:
        """The mean and variance of their number: doubt about the curve, and then chance."""
        mean = float(belief @ self.wrong)
        doubt = float(belief @ np.square(self.wrong - mean))
        return mean, doubt + max(0.0, mean * (1 - mean / max(1.0, self.hits)))

    def stop(self) -> None:
        self.evidence.restart()
        self.scale(HITS_AFTER_ALARM / max(HITS_AFTER_ALARM, self.hits))
        self.state, self.alone, self.reports, self.belief = "stopped", True, 0.0, None


class Budget:
    """Not thread-safe."""

    def __init__(self, rate: float, confidence: float, saved: Iterable[Trial] = ()) -> None:
        self._rate, self._confidence = rate, confidence
        self._margin = NormalDist().inv_cdf(confidence)
        self._accounts: LRUCache[str, _Account] = LRUCache(MOST_TENANTS)
        self._balances: dict[str, float] = {}  # each tenant's, as of its last allowance
        self._pool = _Evidence()
        self._pooled: deque[str] = deque()
        self._shares: Counter[str] = Counter()
        self._audits = 0
        self.trials = deque(saved, MOST_SAVED)  # those that a saved judge carries
        for trial in self.trials:
            self._pool.add(replace(trial, expected=None))
        self._pool.total *= SAVED_WORTH / min(max(SAVED_WORTH, self._pool.count), LABEL_MEMORY)

    def allowance(self, tenant: str) -> Allowance:
        account, rate = self._account(tenant), self._rate
        belief = self._belief(account)
        wrong, variance = account.wrong_hits(belief)
        own = rate * account.hits - wrong
        # There is one slack for all tenants, or many small ones would each run it up.
        total = self._total_balance(tenant, 0.0 if account.state == "stopped" else own)
        balance = min(own, total)
        # A match that is vouched for may draw on the slack. One on the judge's own word may take
        # only from the part of the balance that is sure.
        vouched = min(max(rate + SPENDING * (balance + SLACK), SAFEST * rate), RISKIEST)
        sure = max(0.0, balance - self._margin * math.sqrt(variance))
        limit = min(LEAST * rate + SPENDING * sure, MOST * rate, vouched)
        news, account.told = account.told not in (None, account.state), account.state
        return Allowance(
            state=account.state,
            belief=belief,
            limit=limit if account.state == "serving" else 0.0,
            vouched_limit=0.0 if account.state == "stopped" else vouched,
            news=news,
            audits=1.0 if self._suspects(tenant, account) else _audit_share(total + SLACK),
        )

    def spend(self, tenant: str, score: float, approved: bool) -> None:
        """A hit was served."""
        account = self._account(tenant)
        account.scale(1 - 1 / HIT_MEMORY)
        account.hits += 1
        account.peak = max(account.peak, min(score, SURE))
        account.wrong += curves.errors(score, approved)
        account.reports = max(0.0, account.reports - 1.5 * self._rate)

    def add(self, tenant: str, trial: Trial) -> bool:
        """Say whether this showed that the tool has changed, for every tenant."""
        account = self._account(tenant)
        self._audits += trial.audit
        account.evidence.add(trial)
        account.belief = None
        if trial.audit:
            account.follow_ups = FOLLOW_UPS if trial.wrong else max(0, account.follow_ups - 1)
        if trial.score is not None and trial.score >= PLAUSIBLE:
            account.peak = max(account.peak - PEAK_FADING, min(trial.score, SURE))
        if pooled := self._pools(tenant, account):
            self._pool.add(trial)
            self._pooled.append(tenant)
            self._shares[tenant] += 1
            if len(self._pooled) > POOL_WINDOW:
                self._shares -= Counter([self._pooled.popleft()])
        if pooled or len(self._accounts) == 1:
            self.trials.append(trial)

        if account.evidence.change >= ALARM:
            account.stop()
            self._pool.change = 0.0  # the errors are put down to this tenant
            if len(self._accounts) > 1:
                return False
        elif self._pool.change >= ALARM:
            for name in list(self._accounts):
                self._accounts[name].stop()
                self._accounts[name].alone = False
        else:
            return False
        self._pool.restart()
        self.trials.clear()
        return True

    def report(self, tenant: str) -> None:
        """A hit was reported wrong. Audits can't outweigh that: the comparator may be too lax."""
        account = self._account(tenant)
        account.reports += 1
        if account.reports >= REPORTS_ALARM:
            account.stop()

    def drop(self, tenant: str) -> None:
        self._accounts.pop(tenant, None)
        self._balances.pop(tenant, None)

    def status(self, labels: int) -> JudgeStatus:
        accounts = list(self._accounts.values()) or [_Account()]
        estimates = [account.wrong_hits(self._belief(account)) for account in accounts]
        states = Counter(account.state for account in accounts)
        state: State = "stopped" if states["stopped"] else "learning"
        rate = low = high = None
        if hits := sum(account.hits for account in accounts):
            rate = sum(mean for mean, _ in estimates) / hits
            # Tenants share the pool's errors, so their deviations add up.
            spread = sum(math.sqrt(variance) for _, variance in estimates) / hits
            margin = abs(self._margin) * spread
            low, high = max(0.0, rate - margin), min(1.0, rate + margin)
        state = "serving" if states["serving"] else state
        return JudgeStatus(labels, rate, low, high, state, self._audits, states["stopped"])

    def _account(self, tenant: str) -> _Account:
        if tenant not in self._accounts:
            self._accounts[tenant] = _Account()
        return self._accounts[tenant]

    def _total_balance(self, tenant: str, own: float) -> float:
        """Note one tenant's balance, and add up everyone's."""
        self._balances[tenant] = own
        if len(self._balances) > MOST_TENANTS:
            for gone in self._balances.keys() - self._accounts.keys():
                del self._balances[gone]
        return sum(self._balances.values())

    def _suspects(self, tenant: str, account: _Account) -> bool:
        """Whether the tool may have changed, so that no hit should go unchecked."""
        pool = self._pool.change if self._pools(tenant, account) else 0.0
        return account.follow_ups > 0 or max(account.evidence.change, pool) >= SUSPICION

    def _belief(self, account: _Account) -> Array:
        """Also moves the account to the state that the belief supports."""
        if account.belief is None or account.pool_seen is not self._pool.total:
            prior, account.pool_seen = curves.PRIOR, self._pool.total
            if not account.alone:
                prior = OWN_WAY * prior + (1 - OWN_WAY) * curves.belief(prior, self._pool.total)
            account.belief = curves.belief(prior, account.evidence.total)
            within = float(account.belief @ (curves.errors(SURE, False) <= self._rate))
            labels = account.evidence.count + (0 if account.alone else self._pool.count)
            fewest = FEWEST_AFTER_ALARM if account.state == "stopped" else FEWEST
            # A model that has learned that nothing is safe gives no high scores any more.
            best = float(account.belief @ curves.errors(account.peak, False)) / self._rate
            if within >= self._confidence and labels >= fewest and best <= 2 * LEAST:
                account.state = "serving"
            elif (within < 0.5 or best > 3 * LEAST) and account.state == "serving":
                account.state = "learning"
        return account.belief

    def _pools(self, tenant: str, account: _Account) -> bool:
        """Whether its next label goes to the pool too. The label has no say, lest it bias that."""
        has_room = 2 * self._shares[tenant] < len(self._pooled) + POOL_HEAD_START
        return has_room and not account.alone and len(self._accounts) > 1
