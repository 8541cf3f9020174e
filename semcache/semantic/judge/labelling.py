"""Make a label once the tool has run, by comparing its result with the candidates' results."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from semcache.driver import Driver
from semcache.semantic.comparators import NotComparable
from semcache.semantic.judge.call import JudgedCall, Option
from semcache.semantic.judge.common import RecentCall
from semcache.semantic.judge.labels import JudgeTrial, Label
from semcache.semantic.judge.profiles import Profile, read_answer, read_text
from semcache.semantic.models.embedding import unit
from semcache.semantic.query import Found
from semcache.stores.base import Entry

# A result is common if it agrees with enough of the cached results of some unrelated calls.
WITNESSES = 3
AGREEING_WITNESSES = 2


async def take_label(call: JudgedCall, io: Driver, result: Any, stored: Entry | None) -> None:
    """Compare a fresh result with each option's, learn from that, and share the label.

    `stored` is the entry that now holds the result, if it was stored.
    """
    run = call.lookup.neighbours.threads.run
    # A write or an expiry while the tool ran would make a difference say nothing about the texts.
    alive = []
    for option in call.options:
        found = await call.lookup.load_entry(option.candidate.neighbour.key)
        if found and found.entry.fetched_at == option.found.entry.fetched_at:
            alive.append(option)
    outcomes = await run(io, lambda: [(each, _agree(call, each.found, result)) for each in alive])

    if call.query.settings.search:
        # Search mode has checked that each result suits the query. So one that unrelated queries
        # share is a popular page, and to agree on it is evidence like any other.
        label = await run(io, _label, call, outcomes, True)
    else:
        label = await _study_result(call, io, outcomes, result, stored)
    if label:
        call.judge.allowance(call.tenant)  # gives notice if the state has changed
        await call.judge.publish(io, label, call.query.owner)


async def _study_result(
    call: JudgedCall,
    io: Driver,
    outcomes: list[tuple[Option, bool]],
    result: Any,
    stored: Entry | None,
) -> Label | None:
    """Learn the result's words, its group and whether it is common. Then return its label."""
    query, embeddings = call.query, call.lookup.nearby.embeddings
    vector = unit(np.concatenate([embedding.vector for embedding in embeddings]))
    asked = RecentCall(bucket=query.bucket, key=query.key, vector=vector)
    agreeing = [option.scored.pairing.profile for option, agrees in outcomes if agrees]
    common = bool(agreeing) and await _strangers_agree(io, call, asked, result)

    def learn() -> Label | None:
        texts = call.profile.texts if call.profile else map(read_text, query.texts, embeddings)
        answer = read_answer(result, call.ignored)
        marked = [answer.digest, *(profile.digest for profile in agreeing)] if common else []
        if agreeing:  # it joins that group, though the comparator may allow a difference
            answer = replace(answer, digest=agreeing[0].digest)
        profile = Profile(tuple(texts), answer, stored.fetched_at if stored else None)
        if stored:
            call.profiles.put(query.key, profile, query.owner)
        informative = call.judge.learner.observe_call(call.tenant, profile, asked, marked)
        return _label(call, outcomes, informative)

    return await call.lookup.neighbours.threads.run(io, learn)


def _agree(call: JudgedCall, cached: Found, fresh: Any) -> bool:
    """Return True if the tool's comparator finds two results the same.

    Results that can't be compared count as different, so that the judge fails closed.
    """
    try:
        return call.query.settings.same(cached.content, fresh, call.query.texts[0])
    except NotComparable as error:
        call.query.warn("same_result", str(error))
        return False


async def _strangers_agree(io: Driver, call: JudgedCall, asked: RecentCall, result: Any) -> bool:
    """Return True if unrelated calls have this result too, by the tool's comparator."""
    settings = call.query.settings
    # The farthest are the surest to ask something else.
    keys = [each.neighbour.key for each in sorted(call.strangers, key=attrgetter("similarity"))]
    if settings.same_result:  # digests can't show which results this comparator finds equal
        keys = call.judge.learner.strangers(call.tenant, asked) + keys
    keys = list(dict.fromkeys(keys))[:WITNESSES]
    if len(keys) < AGREEING_WITNESSES:
        return False
    others = [found for key in keys if (found := await call.lookup.load_entry(key))]
    agreeing = await call.lookup.neighbours.threads.run(
        io, lambda: sum(_agree(call, other, result) for other in others)
    )
    return agreeing >= AGREEING_WITNESSES


def _label(
    call: JudgedCall, outcomes: list[tuple[Option, bool]], informative: bool
) -> Label | None:
    """Turn the comparisons into a label, and learn from it. Return None if they show nothing.

    `informative` is False for a common result, with which to agree is no evidence of sameness.
    """
    learner, label = call.judge.learner, Label(tenant=call.tenant, examples=[], trial=None)
    for option, agrees in outcomes:
        scored = option.scored
        evidence = not agrees or (informative and not scored.common)
        if evidence:
            label.examples.append(scored.example(agrees))
            learner.observe_pair(call.tenant, scored, agrees)
            _remember(call, option, agrees)
        # To agree on a common result earns no trust. But a match that would be served with no
        # judge is right if it does, and the budget must know how often such hits are wrong.
        vouched = not option.match.doubt
        if option is call.chosen and (evidence or call.audit or vouched):
            fair = vouched or (evidence and not scored.common and (scored.varied or not agrees))
            score = round(scored.score, 4) if fair else None
            label.trial = JudgeTrial(
                score=score,
                wrong=not agrees,
                audit=call.audit,
                expected=call.expected,
                approved=scored.pairing.approved,
            )
    if not label.examples and not label.trial:
        return None
    learner.learn([label])
    return label


def _remember(call: JudgedCall, option: Option, agrees: bool) -> None:
    """Record whether this call agreed with an option, for every member of the option's group."""
    digest, query = option.scored.pairing.profile.digest, call.query
    for neighbour, _ in call.lookup.nearby.candidates:
        if call.digests.get(neighbour.key) == digest:
            call.agreements.note(query.key, neighbour.key, agrees, query.owner, neighbour.owner)
