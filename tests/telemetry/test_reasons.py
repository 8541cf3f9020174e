"""The reason codes form one set, and each can be put into words."""

from typing import get_args

from semcache.reasons import CandidateReason, ExplainReason, NoticeReason, Reason
from semcache.telemetry.explanations import WORDS


def test_every_code_has_words_unless_its_source_supplies_them():
    # `explain` also takes a code's absence from WORDS to mean that it is about a candidate.
    supplied = {*get_args(CandidateReason), *get_args(NoticeReason), *get_args(ExplainReason)}
    assert set(WORDS) == set(get_args(Reason)) - supplied
