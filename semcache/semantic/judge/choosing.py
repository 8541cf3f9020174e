"""The judge's part in the pipeline: score the matches, then serve, audit or refuse the best."""

from typing import Any, Literal, NamedTuple

from semcache.driver import Driver
from semcache.reasons import Reason
from semcache.semantic.index.buckets import Candidate
from semcache.semantic.judge import features
from semcache.semantic.judge.budget import Allowance
from semcache.semantic.judge.call import JudgedCall, Option
from semcache.semantic.judge.common import UNRELATED
from semcache.semantic.judge.labelling import take_label
from semcache.semantic.judge.labels import log_odds
from semcache.semantic.judge.learner import Scored
from semcache.semantic.judge.profiles import Profile, read_answer, read_text
from semcache.semantic.judge.tables import Table
from semcache.semantic.judge.tool import ToolJudge
from semcache.semantic.lookup import SKIP, Lookup, Match, Refusal
from semcache.semantic.matcher import reaches
from semcache.semantic.query import Found
from semcache.stores.base import Entry

GROUPS = 3  # the nearest groups, which are scored
# The most candidates that go through the guard, apart from those that reach the threshold.
MOST_GUARDED = 8
HOPELESS = log_odds(0.2)  # below these odds no verifier could make a hit, so none is asked
# Caps on the error probability that the CUSUM test expects of an audit, and of a refused match.
MOST_EXPECTED = 0.25
MOST_EXPECTED_REFUSED = 0.5

_REFUSALS: dict[str, tuple[Reason, str]] = {
    "learning": ("judge_learning", "the judge has too little evidence yet"),
    "serving": ("judge_refused", "the judge is not sure enough"),
    "stopped": ("judge_stopped", "the judge has stopped, as too many hits were wrong"),
}


class Ruling(NamedTuple):
    """The judge's decision on a call. An audit runs the tool, to check a would-be hit."""

    action: Literal["serve", "audit", "refuse"]
    match: Match
    reason: Reason
    detail: str | None = None


class Choice:
    """Makes the judge's decision for one call.

    The pipeline calls `begin`, then `screen` and `admit` for each candidate, and then `choose`. It
    calls `spend` for a hit, or `learn` once the tool has run.

    Entries with the same result form a group, which is judged as one. `served` records the judge
    and tenant behind each hit, in case the hit is reported as wrong.
    """

    def __init__(self, call: JudgedCall, served: Table[tuple[ToolJudge, str] | None]) -> None:
        self._call, self._query, self._judge = call, call.query, call.judge
        self._matcher, self._served = call.lookup.matcher, served
        self._known: dict[str, Profile] = {}  # the candidates that have been read, by key
        self._agreed: dict[str, bool | None] = {}  # whether each had this call's result before
        self._ruled_out: set[bytes] = set()  # the digests of groups
        self._admitted: list[Match] = []
        self._groups: dict[bytes | str, bool] = {}  # those admitted, and if they are vouched for
        self._guarded = 0  # how many candidates `screen` has passed

    def begin(self) -> None:
        """Recall what is known of the candidates, before they go through the stages."""
        call, query = self._call, self._query
        for candidate in call.lookup.nearby.candidates:
            key, similarity = candidate.neighbour.key, candidate.similarity
            if profile := call.profiles.get(key):
                self._known[key], call.digests[key] = profile, profile.digest
            if reaches(similarity, query.settings.floor):
                agreed = self._agreed[key] = call.agreements.agreed(query.key, key)
                if profile and (agreed is False or (query.key, key) in call.lookup.barred):
                    self._ruled_out.add(profile.digest)  # its group would give the same answer
            elif similarity < UNRELATED:
                call.strangers.append(candidate)

    async def screen(self, io: Driver, lookup: Lookup, match: Match) -> Refusal | None:
        """Act as a stage of the pipeline, which passes one candidate for each nearest group."""
        settings, agreed = self._query.settings, self._agreed[match.key]
        if agreed is False:
            return Refusal("judge_doubts", "these two have had different results")
        if self._group(match) in self._ruled_out:
            return SKIP
        # Until some match is vouched for, pass every candidate that might be.
        close = settings.guard and reaches(match.candidate.similarity, settings.threshold)
        wanted = (close or agreed) and not any(self._groups.values())
        if not (wanted or self._has_room(match, self._guarded)):
            return SKIP
        self._guarded += 1
        return None

    def admit(self, match: Match) -> None:
        """Take a match that has passed every stage, if it adds to those already taken."""
        vouched = (self._query.settings.guard and not match.doubt) or self._agreed[match.key]
        if vouched or self._has_room(match, self._guarded - 1):
            self._groups[self._group(match)] = bool(vouched)
            self._admitted.append(match)

    async def choose(self, io: Driver, vetoed: list[Match]) -> Ruling | None:
        """Score the admitted matches and rule on the best, or return None if there are none."""
        call = self._call
        call.strangers += [match.candidate for match in vetoed]
        if self._admitted:
            await call.lookup.neighbours.threads.run(io, self._score)
        if not call.options:
            return None
        return await self._decide(io, self._judge.allowance(call.tenant))

    def spend(self, match: Match) -> None:
        """Charge a hit that is being served to the tenant's error budget."""
        call = self._call
        scored = next(option.scored for option in call.options if option.match is match)
        self._judge.learner.spend(call.tenant, scored)
        self._served.put(self._query.key, (self._judge, call.tenant))

    async def learn(self, io: Driver, result: Any, stored: Entry | None) -> None:
        """Compare the tool's fresh result with the candidates', and learn from that."""
        await take_label(self._call, io, result, stored)

    def _group(self, match: Match) -> bytes | str:
        """Return the digest of a match's result, or its key while that result is unread."""
        return self._call.digests.get(match.key, match.key)

    def _has_room(self, match: Match, guarded: int) -> bool:
        """Return True if the match starts a new group, and the limits allow one more."""
        is_new = self._group(match) not in self._groups
        return is_new and len(self._groups) < GROUPS and guarded < MOST_GUARDED

    def _score(self) -> None:
        """Make the call's options, one for each group, best first. Blocks."""
        call = self._call
        best: dict[bytes, tuple[Match, Found, features.Pairing]] = {}
        for match in self._admitted:
            assert match.found
            if profile := self._read(match.candidate, match.found):
                same = all(verdict.level == "same" for verdict in match.verdicts)
                pairing = features.Pairing(
                    profile,
                    match.candidate.similarity,
                    approved=self._query.settings.guard and same,
                    agreed=bool(self._agreed[match.key]),
                    fit=match.fit,
                )
                if profile.digest not in best or pairing.approved or pairing.agreed:
                    best[profile.digest] = match, match.found, pairing
        rows = [row for digest, row in best.items() if digest not in self._ruled_out]
        if not rows:
            return
        pairings = [pairing for _, _, pairing in rows]
        if self._query.settings.search:
            scores = list(map(self._judge.learner.score_search, pairings))
        else:
            scores = self._score_wording(pairings)
        options = [
            Option(match=match, found=found, scored=scored)
            for (match, found, _), scored in zip(rows, scores, strict=True)
        ]
        call.options = sorted(options, key=lambda option: -option.scored.score)

    def _score_wording(self, pairings: list[features.Pairing]) -> list[Scored]:
        """Score the matches by their texts, beside the other nearby calls in their groups."""
        call = self._call
        texts = map(read_text, self._query.texts, call.lookup.nearby.embeddings)
        call.profile = Profile(tuple(texts))
        groups: features.Groups = {}
        for neighbour, similarity in call.lookup.nearby.candidates:
            if profile := self._known.get(neighbour.key):
                groups.setdefault(profile.digest, []).append(features.Pairing(profile, similarity))
        return self._judge.learner.score(call.tenant, call.profile, pairings, groups)

    def _read(self, candidate: Candidate, found: Found) -> Profile | None:
        """Return a candidate's profile, made anew if its entry was refetched.

        Return None if its text can't be embedded.
        """
        call, neighbour, fetched_at = self._call, candidate.neighbour, found.entry.fetched_at
        profile = self._known.get(neighbour.key)
        if profile is None or profile.fetched_at != fetched_at:
            texts = list(profile.texts) if profile else []
            wanted = () if self._query.settings.search else neighbour.texts
            for text in wanted[len(texts) :]:  # another worker's entry, or an evicted profile
                if (embedding := self._matcher.embed(text)) is None:
                    return None
                texts.append(read_text(text, embedding))
            profile = Profile(tuple(texts), read_answer(found.content, call.ignored), fetched_at)
            call.profiles.put(neighbour.key, profile, neighbour.owner)
            self._known[neighbour.key], call.digests[neighbour.key] = profile, profile.digest
        return profile

    async def _decide(self, io: Driver, allowance: Allowance) -> Ruling:
        """Serve a match that is vouched for if the budget allows, and otherwise try the best."""
        call, judge = self._call, self._judge
        vouched = self._vouched() if allowance.state != "stopped" else None
        if vouched:
            reason = "judged" if vouched.match.doubt else vouched.match.grounds
            if judge.first_hits > 0 and not self._query.shadow:
                judge.first_hits -= 1
                return Ruling("serve", vouched.match, reason)
            if vouched.error(allowance) <= allowance.vouched_limit:
                return self._serve_or_audit(vouched, reason, allowance)

        best = next((option for option in call.options if not option.scored.common), vouched)
        if best is None:
            detail = "its result is empty or common, so the judge can't vouch for it"
            return Ruling("refuse", call.options[0].match, "common_result", detail)
        if not await self._verify(io, best):
            detail = "the verifier failed or was too slow"
            return Ruling("refuse", best.match, "verifier_failed", detail)
        error = best.error(allowance)
        if error <= allowance.limit and not best.scored.common:
            return self._serve_or_audit(best, "judged", allowance)

        # The tool will run, and its result will show whether the refusal was needed.
        call.chosen = best
        if allowance.state == "serving" and error <= MOST_EXPECTED_REFUSED:
            call.expected = error
        elif allowance.state == "learning" and best is vouched:
            call.expected = min(error, MOST_EXPECTED_REFUSED)
        if vouched:
            detail = "it would be served, but the judge expects another result"
            return Ruling("refuse", vouched.match, "judge_doubts", detail)
        refusal, detail = _REFUSALS[allowance.state]
        return Ruling("refuse", best.match, refusal, detail)

    def _vouched(self) -> Option | None:
        """Return the best option that would be served with no judge, or that agreed before."""
        for option in self._call.options:
            if not option.match.doubt or (
                option.scored.pairing.agreed and not option.scored.common
            ):
                return option
        return None

    async def _verify(self, io: Driver, option: Option) -> bool:
        """Combine the verifier's score with the judge's. Return False if the verifier failed."""
        if self._query.settings.verifier is None or option.scored.score < HOPELESS:
            return True
        least, within = 1.0, self._call.lookup.patience
        for a, b in zip(self._query.texts, option.candidate.neighbour.texts, strict=True):
            score = 1.0 if a == b else await self._matcher.verify(io, a, b, within)
            if score is None:
                return False
            least = min(least, score)
        self._judge.learner.add_verifier(option.scored, log_odds(least))
        return True

    def _serve_or_audit(self, option: Option, reason: Reason, allowance: Allowance) -> Ruling:
        """Serve an acceptable match, unless it is drawn for an audit."""
        call = self._call
        call.chosen, call.audit = option, True
        call.expected = min(option.error(allowance), MOST_EXPECTED)
        if not self._query.shadow and self._judge.should_audit(allowance.audits):
            return Ruling("audit", option.match, "audit", "drawn for an audit")
        return Ruling("serve", option.match, reason)
