"""After the tool: compare its result with the candidates', and learn from that."""

from operator import attrgetter
from typing import Any

import numpy as np

from semcache.driver import Driver
from semcache.semantic.judge.common import Asked
from semcache.semantic.judge.hearing import Court, Heard, Hearing, ignored
from semcache.semantic.judge.labels import Label, Trial
from semcache.semantic.judge.profiles import Profile, read_answer, read_text
from semcache.semantic.models.embedding import unit
from semcache.stores.base import Entry

WITNESSES = 3  # strangers that are asked
AGREEING_WITNESSES = 2  # and how many of them make a result common


async def take_label(
    court: Court, hearing: Hearing, io: Driver, result: Any, stored: Entry | None
) -> None:
    query = hearing.query
    run, same = court.neighbours.workers.run, query.settings.same
    # A write or an expiry while the tool ran would make a difference say nothing about the texts.
    alive = []
    for heard in hearing.heard:
        found = await hearing.fetch(heard.candidate.neighbour.key)
        if found and found.entry.fetched_at == heard.found.entry.fetched_at:
            alive.append(heard)
    outcomes = await run(io, lambda: [(heard, same(heard.found.value, result)) for heard in alive])

    vector = unit(np.concatenate([embedding.vector for embedding in hearing.nearby.embeddings]))
    asked = Asked(query.bucket, query.key, vector)
    agreed = any(agrees for _, agrees in outcomes)
    common = agreed and await _strangers_agree(io, court, hearing, asked, result)

    def learn() -> Label | None:
        read = hearing.profile
        texts = (
            read.texts if read else tuple(map(read_text, query.texts, hearing.nearby.embeddings))
        )
        profile = Profile(texts, read_answer(result, ignored(query.settings)))
        if stored:
            court.profiles.put(query.key, stored.fetched_at, query.owner, profile)
        return _learn(hearing, profile, asked, outcomes, common)

    if label := await run(io, learn):
        hearing.judge.licence(hearing.tenant)  # for its notice
        await hearing.judge.publish(io, label, query.owner)


async def _strangers_agree(
    io: Driver, court: Court, hearing: Hearing, asked: Asked, result: Any
) -> bool:
    """Whether calls that ask something else have this result too, by the tool's comparator."""
    settings = hearing.query.settings
    # The farthest are the surest to ask something else.
    keys = [each.neighbour.key for each in sorted(hearing.strangers, key=attrgetter("similarity"))]
    if settings.same_result:  # hashes can't tell which results it takes for the same
        keys = hearing.judge.learner.strangers(hearing.tenant, asked) + keys
    keys = list(dict.fromkeys(keys))[:WITNESSES]
    if len(keys) < AGREEING_WITNESSES:
        return False
    others = [found.value for key in keys if (found := await hearing.fetch(key))]
    agreeing = await court.neighbours.workers.run(
        io, lambda: sum(settings.same(other, result) for other in others)
    )
    return agreeing >= AGREEING_WITNESSES


def _learn(
    hearing: Hearing,
    profile: Profile,
    asked: Asked,
    outcomes: list[tuple[Heard, bool]],
    common: bool,
) -> Label | None:
    learner, tenant = hearing.judge.learner, hearing.tenant
    marked = []
    if common:
        answers = [heard.scored.rival.profile.answer for heard, agrees in outcomes if agrees]
        marked = [answer for answer in (profile.answer, *answers) if answer]
    telling = learner.see_call(tenant, profile, asked, marked)

    label = Label(tenant, [], None)
    for heard, agrees in outcomes:
        scored = heard.scored
        evidence = not agrees or (telling and not scored.plain)
        if evidence:
            label.examples.append(scored.example(agrees))
            learner.see_pair(tenant, profile, scored, agrees)
        if heard is hearing.chosen and (evidence or hearing.audit):
            # An audit that agrees on nothing much is still a right hit to the change detector.
            weight = hearing.weight if evidence and not scored.plain else 0.0
            label.trial = Trial(round(scored.score, 4), not agrees, hearing.audit, weight)
    if not label.examples and not label.trial:
        return None
    learner.learn([label])
    return label
