"""Spend a tool's error budget: decide what each tenant may be served, given the labels so far.

Each tenant has an account of its hits, whichever stage approved them. Its balance is the number of
wrong hits that the budget allows, less the expected number served. For example, 200 hits under a
budget of 5%, with 4 expected to be wrong, leave a balance of 6. The lower the balance, the safer a
match must be, and the more hits are audited.

The expectation is taken over a posterior distribution of calibration curves (see `curves`). A
tenant's prior comes from a pool of labels, of which no tenant supplies more than about half. So one
tenant can neither earn trust for the others nor stop them. A CUSUM test watches for a sudden rise
in errors.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable
from statistics import NormalDist
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from cachetools import LRUCache
from msgspec.structs import replace

from semcache.semantic.judge import curves
from semcache.semantic.judge.labels import JudgeTrial
from semcache.semantic.judge.model import Array

# When the judge may serve on its own word. A score is the log odds that a match is right.
PLAUSIBLE = 0.0  # lower scores are never served, so their labels would only bend the curves
SURE = 6.0  # the judge serves once matches with this score are shown to be within the budget
PEAK_FADING = 0.05  # how much the best recent score decays with each label
FEWEST_LABELS = 10
FEWEST_AFTER_ALARM = 60

# The time constants of exponential forgetting, since the model and the traffic move on.
LABEL_MEMORY = 600
HIT_MEMORY = 2000

# How far below zero the balance may go. It is an estimate, so this is less than the six promised.
SLACK = 4.0

# Limits on one hit's probability of error, as multiples of the budget's rate.
RISK_WITHOUT_SLACK = 0.8  # once the slack is used up
RISK_WITHOUT_BALANCE = 1.1  # at a balance of zero
RISK_AT_MOST = 6.0
SPENDING = 0.03  # the share of the balance that one hit may add to its limit
RISKIEST = 0.35  # the probability of error that no hit may exceed, whatever the budget

# The audits to expect before wrong hits could use up the balance and the slack.
AUDITS_IN_ROOM = 2.0
FEWEST_AUDITS, MOST_AUDITS = 0.05, 0.6  # as a share of would-be hits
FOLLOW_UPS = 5  # would-be hits that are all audited after a wrong one

# The CUSUM test for a change in the tool. Its statistic is a log likelihood ratio.
JUMP = 0.3  # the alternative hypothesis: this share of right hits has turned wrong
SUSPICION = 1.4  # from here on, every hit is audited
ALARM = 6.0  # here the judge stops
REPORTS_ALARM = 10.0  # so it does at this many hits reported wrong, beyond 1.5 times the budget
HITS_AFTER_ALARM = 20  # a stopped account's history is scaled down to this many hits

MOST_TENANTS = 1000
POOL_WINDOW = 400  # the labels over which a tenant's share of the pool is counted
POOL_HEAD_START = 10  # how many more labels than all the others one tenant may add to the pool
UNLIKE_POOL = 0.05  # the prior probability that a tenant is unlike the pool
MOST_SAVED = 5000  # trials in a saved judge
SAVED_WORTH = 200  # they weigh at most as much as this many labels of live traffic

State = Literal["learning", "serving", "stopped"]


class JudgeStatus(msgspec.Struct, frozen=True):
    """How one tool's judge stands, as `cache.judges()` reports it.

    `error_rate` estimates the share of served hits that were wrong, and lies between `error_low`
    and `error_high`. All three are None before the first hit. The other numbers are counts.
    """

    labels: int
    error_rate: float | None
    error_low: float | None
    error_high: float | None
    state: State
    audits: int = 0
    stopped_tenants: int = 0


class Allowance(NamedTuple):
    """What one tenant may be served now."""

    state: State
    posterior: Array  # the probability of each calibration curve
    limit: float  # the greatest chance of error for a hit on the judge's word
    vouched_limit: float  # for one that the guard, search mode or an earlier agreement vouches for
    state_changed: bool  # since the last allowance
    audits: float  # the share of would-be hits to audit

    def error(self, score: float, approved: bool) -> float:
        """Return the posterior mean probability that a match with this score is wrong."""
        return float(self.posterior @ curves.errors(score, approved))


def _audit_share(room: float) -> float:
    """Return the share of hits to audit, to notice errors before there are `room` more."""
    return min(max(AUDITS_IN_ROOM / max(room, 1.0), FEWEST_AUDITS), MOST_AUDITS)


class _Evidence:
    """A stream of labels, as a log likelihood for each curve and as a CUSUM statistic."""

    def __init__(self) -> None:
        self.log_likelihood = np.zeros_like(curves.PRIOR)
        self._since_change = np.zeros_like(curves.PRIOR)  # the part since `cusum` was last zero
        self.cusum = 0.0
        self.count = 0  # of labels

    def add(self, trial: JudgeTrial) -> None:
        if trial.expected:
            ratio = 1 - JUMP + trial.wrong * JUMP / trial.expected
            self.cusum = max(0.0, self.cusum + math.log(ratio))
        if not self.cusum:
            self._since_change = np.zeros_like(curves.PRIOR)
        if trial.score is not None and (trial.score >= PLAUSIBLE or trial.approved):
            errors = curves.errors(trial.score, trial.approved)
            likelihood = np.log(errors if trial.wrong else 1 - errors)
            self.count += 1
            self.log_likelihood = self.log_likelihood * (1 - 1 / LABEL_MEMORY) + likelihood
            self._since_change = self._since_change + likelihood

    def restart(self) -> None:
        """Keep only the labels since the change point, as the rest describe the tool as it was."""
        self.log_likelihood = self._since_change
        self.cusum = 0.0
        self.count = 0


class _Account:
    """One tenant's hits, labels and state."""

    def __init__(self) -> None:
        self.state: State = "learning"
        self.announced: State | None = None  # the state at the last allowance
        self.evidence = _Evidence()
        self.alone = False  # it has been stopped, so the pool no longer speaks for it
        self.hits = 0.0
        self.reports = 0.0  # hits reported wrong, beyond those that the budget explains
        self.follow_ups = 0  # those still due
        self.peak = SURE  # the best recent score
        self.wrong = np.zeros_like(curves.PRIOR)  # the expected wrong hits under each curve
        self.posterior: Array | None = None  # None once a label has outdated it
        self.pool_seen: Array | None = None  # the pool as it was for that posterior

    def scale(self, share: float) -> None:
        """Discount the hits so far, right and wrong alike."""
        self.hits, self.wrong = self.hits * share, self.wrong * share

    def wrong_hits(self, posterior: Array) -> tuple[float, float]:
        """Return the mean and variance of the number of wrong hits served.

        The variance is that between the curves, plus the binomial variance for a given curve.
        """
        mean = float(posterior @ self.wrong)
        between_curves = float(posterior @ np.square(self.wrong - mean))
        return mean, between_curves + max(0.0, mean * (1 - mean / max(1.0, self.hits)))

    def stop(self) -> None:
        """Stop serving after an alarm, and forget most of what came before it."""
        self.evidence.restart()
        self.scale(HITS_AFTER_ALARM / max(HITS_AFTER_ALARM, self.hits))
        self.state = "stopped"
        self.alone = True
        self.reports = 0.0
        self.posterior = None


class ErrorBudget:
    """Keeps the share of wrong hits within `rate`, for each tenant of a tool. Not thread-safe.

    `saved` holds the trials of a saved judge, with which the pool starts.
    """

    def __init__(self, rate: float, confidence: float, saved: Iterable[JudgeTrial] = ()) -> None:
        self._rate, self._confidence = rate, confidence
        self._z_score = NormalDist().inv_cdf(confidence)
        self._accounts: LRUCache[str, _Account] = LRUCache(MOST_TENANTS)
        self._balances: dict[str, float] = {}  # each tenant's, as of its last allowance
        self._pool = _Evidence()
        self._pooled: deque[str] = deque()  # the tenant of each recent label in the pool
        self._shares: Counter[str] = Counter()  # how many of those each tenant has
        self._audits = 0
        self.trials = deque(saved, MOST_SAVED)  # those that a saved judge carries
        for trial in self.trials:
            self._pool.add(replace(trial, expected=None))
        effective_labels = min(max(SAVED_WORTH, self._pool.count), LABEL_MEMORY)
        self._pool.log_likelihood *= SAVED_WORTH / effective_labels

    def allowance(self, tenant: str) -> Allowance:
        """Return what a tenant may be served now, and how many of its hits to audit."""
        account, rate = self._account(tenant), self._rate
        posterior = self._posterior(account)
        wrong, variance = account.wrong_hits(posterior)
        own = rate * account.hits - wrong
        # There is one slack for all tenants, or many small ones would each run it up.
        total = self._total_balance(tenant, 0.0 if account.state == "stopped" else own)
        balance = min(own, total)
        # A match that is vouched for may draw on the slack. One on the judge's own word may take
        # only from the balance's lower confidence bound.
        vouched = min(max(rate + SPENDING * (balance + SLACK), RISK_WITHOUT_SLACK * rate), RISKIEST)
        sure = max(0.0, balance - self._z_score * math.sqrt(variance))
        limit = min(RISK_WITHOUT_BALANCE * rate + SPENDING * sure, RISK_AT_MOST * rate, vouched)
        state_changed = account.announced not in (None, account.state)
        account.announced = account.state
        return Allowance(
            state=account.state,
            posterior=posterior,
            limit=limit if account.state == "serving" else 0.0,
            vouched_limit=0.0 if account.state == "stopped" else vouched,
            state_changed=state_changed,
            audits=1.0 if self._suspects(tenant, account) else _audit_share(total + SLACK),
        )

    def spend(self, tenant: str, score: float, approved: bool) -> None:
        """Charge a served hit to the tenant's account."""
        account = self._account(tenant)
        account.scale(1 - 1 / HIT_MEMORY)
        account.hits += 1
        account.peak = max(account.peak, min(score, SURE))
        account.wrong += curves.errors(score, approved)
        account.reports = max(0.0, account.reports - 1.5 * self._rate)

    def add(self, tenant: str, trial: JudgeTrial) -> bool:
        """Learn from one trial. Return True if it showed that the tool has changed for everyone."""
        account = self._account(tenant)
        self._audits += trial.audit
        account.evidence.add(trial)
        account.posterior = None
        if trial.audit:
            account.follow_ups = FOLLOW_UPS if trial.wrong else max(0, account.follow_ups - 1)
        if trial.score is not None and trial.score >= PLAUSIBLE:
            account.peak = max(account.peak - PEAK_FADING, min(trial.score, SURE))
        if pooled := self._joins_pool(tenant, account):
            self._pool.add(trial)
            self._pooled.append(tenant)
            self._shares[tenant] += 1
            if len(self._pooled) > POOL_WINDOW:
                self._shares -= Counter([self._pooled.popleft()])
        if pooled or len(self._accounts) == 1:
            self.trials.append(trial)

        if account.evidence.cusum >= ALARM:
            account.stop()
            self._pool.cusum = 0.0  # the errors are put down to this tenant
            if len(self._accounts) > 1:
                return False
        elif self._pool.cusum >= ALARM:
            for name in list(self._accounts):
                self._accounts[name].stop()
                self._accounts[name].alone = False
        else:
            return False
        self._pool.restart()
        self.trials.clear()
        return True

    def report(self, tenant: str) -> None:
        """Count a hit that the application reported as wrong.

        Enough reports stop the judge whatever the audits say, since the comparator may be too lax.
        """
        account = self._account(tenant)
        account.reports += 1
        if account.reports >= REPORTS_ALARM:
            account.stop()

    def drop(self, tenant: str) -> None:
        self._accounts.pop(tenant, None)
        self._balances.pop(tenant, None)

    def status(self, labels: int) -> JudgeStatus:
        """Return the state and the estimated error rate, over all tenants."""
        accounts = list(self._accounts.values()) or [_Account()]
        estimates = [account.wrong_hits(self._posterior(account)) for account in accounts]
        states = Counter(account.state for account in accounts)
        state: State = "stopped" if states["stopped"] else "learning"
        rate = low = high = None
        if hits := sum(account.hits for account in accounts):
            rate = sum(mean for mean, _ in estimates) / hits
            # Tenants share the pool's errors, so their deviations add up.
            spread = sum(math.sqrt(variance) for _, variance in estimates) / hits
            margin = abs(self._z_score) * spread
            low, high = max(0.0, rate - margin), min(1.0, rate + margin)
        state = "serving" if states["serving"] else state
        return JudgeStatus(
            labels=labels,
            error_rate=rate,
            error_low=low,
            error_high=high,
            state=state,
            audits=self._audits,
            stopped_tenants=states["stopped"],
        )

    def _account(self, tenant: str) -> _Account:
        if tenant not in self._accounts:
            self._accounts[tenant] = _Account()
        return self._accounts[tenant]

    def _total_balance(self, tenant: str, own: float) -> float:
        """Record one tenant's balance, and return the sum of everyone's."""
        self._balances[tenant] = own
        if len(self._balances) > MOST_TENANTS:
            for gone in self._balances.keys() - self._accounts.keys():
                del self._balances[gone]
        return sum(self._balances.values())

    def _suspects(self, tenant: str, account: _Account) -> bool:
        """Return True if the tool may have changed, so that every hit should be audited."""
        pool = self._pool.cusum if self._joins_pool(tenant, account) else 0.0
        return account.follow_ups > 0 or max(account.evidence.cusum, pool) >= SUSPICION

    def _posterior(self, account: _Account) -> Array:
        """Return the tenant's posterior over the curves, and update its state to match."""
        if account.posterior is None or account.pool_seen is not self._pool.log_likelihood:
            account.pool_seen = self._pool.log_likelihood
            prior = curves.PRIOR
            if not account.alone:
                pooled = curves.posterior(prior, self._pool.log_likelihood)
                prior = UNLIKE_POOL * prior + (1 - UNLIKE_POOL) * pooled
            account.posterior = curves.posterior(prior, account.evidence.log_likelihood)
            self._update_state(account, account.posterior)
        return account.posterior

    def _update_state(self, account: _Account, posterior: Array) -> None:
        """Start or stop serving. The two conditions lie apart, so that the state doesn't flap."""
        # The probability that the surest matches are within the budget.
        within_budget = float(posterior @ (curves.errors(SURE, False) <= self._rate))
        # A model that has learned that nothing is safe gives no high scores any more.
        best_risk = float(posterior @ curves.errors(account.peak, False)) / self._rate
        labels = account.evidence.count + (0 if account.alone else self._pool.count)
        fewest = FEWEST_AFTER_ALARM if account.state == "stopped" else FEWEST_LABELS
        is_safe = within_budget >= self._confidence and best_risk <= 2 * RISK_WITHOUT_BALANCE
        is_unsafe = within_budget < 0.5 or best_risk > 3 * RISK_WITHOUT_BALANCE
        if is_safe and labels >= fewest:
            account.state = "serving"
        elif is_unsafe and account.state == "serving":
            account.state = "learning"

    def _joins_pool(self, tenant: str, account: _Account) -> bool:
        """Return True if the tenant's next label also goes to the pool.

        This doesn't depend on the label, which would bias the pool.
        """
        has_room = 2 * self._shares[tenant] < len(self._pooled) + POOL_HEAD_START
        return has_room and not account.alone and len(self._accounts) > 1
