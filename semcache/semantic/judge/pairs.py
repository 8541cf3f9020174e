"""Train and save a judge from labelled pairs, for a tool that has no traffic yet."""

import os
import random
from collections.abc import Iterable
from functools import lru_cache

from semcache.driver import SYNC, run
from semcache.errors import InputError
from semcache.semantic.judge import saving
from semcache.semantic.judge.budget import JudgeStatus
from semcache.semantic.judge.choosing import HOPELESS
from semcache.semantic.judge.features import Pairing
from semcache.semantic.judge.labels import JudgeTrial, Label, log_odds
from semcache.semantic.judge.learner import JudgeLearner
from semcache.semantic.judge.profiles import Profile, read_text
from semcache.semantic.matcher import Matcher, reaches
from semcache.semantic.models.embedding import Vectors

DEFAULT_BUDGET = 0.05


def train_judge(
    pairs: Iterable[tuple[str, str, bool]], matcher: Matcher, path: str | os.PathLike[str]
) -> JudgeStatus:
    """Play (a, b, same) pairs as if they were traffic, save the judge, and return its status."""
    settings = matcher.settings
    if settings.search:
        raise InputError(
            "in search mode a judge learns from results, which pairs don't have; "
            "save one with `semcache replay --save-judge`"
        )
    learner = JudgeLearner(settings.max_error or DEFAULT_BUDGET, settings.confidence, inline=True)

    @lru_cache(maxsize=1024)
    def read(text: str) -> tuple[Profile, Vectors] | None:
        if (embedding := matcher.embed(text)) is None:
            return None
        return Profile((read_text(text, embedding),)), embedding.vector

    # Drop repeats, which are no new evidence. Shuffle, since the file may be sorted by label.
    distinct = list({(min(a, b), max(a, b), same): (a, b, same) for a, b, same in pairs}.values())
    random.Random(0).shuffle(distinct)
    for a, b, same in distinct:
        new, old = read(a), read(b)
        if not new or not old:
            continue
        (new_profile, new_vector), (old_profile, old_vector) = new, old
        similarity = float(new_vector @ old_vector)
        level = matcher.compare(a, b).level if settings.guard else "unsure"
        if level == "different" or not reaches(similarity, settings.candidate_threshold):
            continue
        pairing = Pairing(old_profile, similarity, approved=level == "same")
        [scored] = learner.score(tenant="", new=new_profile, pairings=[pairing], groups={})
        if settings.verifier and scored.score >= HOPELESS:
            if (verified := run(matcher.verify(SYNC, a, b))) is None:
                continue
            learner.add_verifier(scored, log_odds(verified))
        trial = JudgeTrial(
            score=round(scored.score, 4), wrong=not same, audit=False, approved=pairing.approved
        )
        learner.learn([Label(tenant="", examples=[scored.example(same)], trial=trial)])

    if not learner.model.examples:
        raise InputError(
            f"too few pairs to train a judge: only {learner.labels} of them reach the candidate "
            f"threshold of {settings.candidate_threshold:g} with no veto from the guard"
        )
    saving.write(learner.saved(matcher.model_signature, settings.verifier is not None), path)
    return learner.status()
