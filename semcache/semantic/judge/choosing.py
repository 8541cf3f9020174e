"""Before the tool: score the candidates, and serve the best, audit it or let the call through."""

from collections import deque
from collections.abc import Container

from semcache.driver import Driver
from semcache.semantic import guard
from semcache.semantic.index.buckets import Candidate
from semcache.semantic.judge.bound import LEVELS, threshold
from semcache.semantic.judge.common import UNRELATED
from semcache.semantic.judge.evidence import Licence
from semcache.semantic.judge.features import Rival
from semcache.semantic.judge.hearing import Court, Heard, Hearing, ignored
from semcache.semantic.judge.labels import log_odds
from semcache.semantic.judge.profiles import Profile, read_answer, read_text
from semcache.semantic.matcher import Matcher, reaches
from semcache.semantic.search import Found, Search

RIVALS = 3  # candidates that are scored
MOST_GUARDED = 8  # but all that reach the threshold, as with no judge
HOPELESS = log_odds(0.2)  # below these odds no verifier could make a hit, so none is asked
DOUBT_FROM = 100  # examples that a model needs before it may doubt the guard
DOUBT_LEVEL = 1

Refusal = tuple[Candidate, str, str | None]


class Choice:
    """`barred` holds the pairs of keys that were reported wrong."""

    def __init__(self, court: Court, hearing: Hearing, barred: Container[tuple[str, str]]) -> None:
        self._court, self._hearing, self._query = court, hearing, hearing.query
        self._judge, self._barred = hearing.judge, barred
        self._refused: list[Refusal] = []

    async def make(self, io: Driver) -> Search:
        if admitted := await self._admit(io):
            await self._court.neighbours.workers.run(io, self._score, admitted)
        licence = self._judge.licence(self._hearing.tenant)
        if self._hearing.heard:
            return await self._decide(io, licence)
        # Only a live candidate is described: a dead one's text may have been purged.
        self._refused.sort(key=lambda refusal: -refusal[0].similarity)
        for candidate, reason, detail in self._refused:
            if await self._live(io, candidate):
                return self._answer(candidate, reason, detail)
        return Search("no_neighbour")

    async def _admit(self, io: Driver) -> list[tuple[Candidate, Found, bool]]:
        """The nearest live candidates that the guard doesn't veto, and whether it approves."""
        waiting, run = self._near(), self._court.neighbours.workers.run
        admitted: list[tuple[Candidate, Found, bool]] = []
        while waiting and len(admitted) < RIVALS:
            for candidate, approved in await run(io, self._screen, waiting, RIVALS - len(admitted)):
                if found := await self._live(io, candidate):
                    admitted.append((candidate, found, approved))
        return admitted

    def _near(self) -> deque[Candidate]:
        query, settings = self._query, self._query.settings
        least = min(settings.candidate_threshold, settings.threshold)
        near: deque[Candidate] = deque()
        for candidate in self._hearing.nearby.candidates:
            neighbour, similarity = candidate
            if not reaches(similarity, least):
                self._refused.append((candidate, "below_threshold", None))
                if similarity < UNRELATED:
                    self._hearing.strangers.append(candidate)
            elif (query.key, neighbour.key) in self._barred:
                detail = "this match was reported as wrong"
                self._refused.append((candidate, "reported_wrong", detail))
            elif len(near) < MOST_GUARDED or reaches(similarity, settings.threshold):
                near.append(candidate)
        return near

    def _screen(self, waiting: deque[Candidate], wanted: int) -> list[tuple[Candidate, bool]]:
        """Take candidates until enough have got past the guard. Blocks."""
        query, guarded = self._query, self._query.settings.guard
        passed: list[tuple[Candidate, bool]] = []
        while waiting and len(passed) < wanted:
            candidate = waiting.popleft()
            pairs = zip(query.texts, candidate.neighbour.texts, strict=True) if guarded else ()
            verdicts = [guard.compare(a, b) for a, b in pairs if a != b]
            if veto := next((each for each in verdicts if each.level == "different"), None):
                self._refused.append((candidate, veto.reason, veto.detail))
                self._hearing.strangers.append(candidate)
            else:
                passed.append((candidate, guarded and all(v.level == "same" for v in verdicts)))
        return passed

    def _score(self, admitted: list[tuple[Candidate, Found, bool]]) -> None:
        hearing = self._hearing
        hearing.profile = Profile(
            tuple(map(read_text, self._query.texts, hearing.nearby.embeddings))
        )
        known = [
            (candidate, found, Rival(profile, candidate.similarity, approved))
            for candidate, found, approved in admitted
            if (profile := self._profile(candidate, found, hearing.matcher))
        ]
        if known:
            rivals = [rival for _, _, rival in known]
            scores = self._judge.learner.score(hearing.tenant, hearing.profile, rivals)
            hearing.heard = [Heard(*row[:2], each) for row, each in zip(known, scores, strict=True)]

    def _profile(self, candidate: Candidate, found: Found, matcher: Matcher) -> Profile | None:
        neighbour, profiles = candidate.neighbour, self._court.profiles
        if profile := profiles.get(neighbour.key, found.entry.fetched_at):
            return profile
        texts = []
        for text in neighbour.texts:  # another worker's entry, or one that the table has let go
            if (embedding := matcher.embed(text)) is None:
                return None
            texts.append(read_text(text, embedding))
        profile = Profile(tuple(texts), read_answer(found.value, ignored(self._query.settings)))
        profiles.put(neighbour.key, found.entry.fetched_at, neighbour.owner, profile)
        return profile

    async def _decide(self, io: Driver, licence: Licence) -> Search:
        hearing, judge = self._hearing, self._judge
        ranked = sorted(hearing.heard, key=lambda heard: -heard.scored.score)
        by_rules = None if licence.alarmed else await self._by_rules(io, ranked)
        if by_rules and judge.first_hits > 0 and not self._query.shadow:
            judge.first_hits -= 1
            return self._serve(by_rules, "similar")
        if by_rules and not self._doubted(by_rules):
            return self._serve_or_audit(by_rules, "similar", licence)

        best = next((heard for heard in ranked if not heard.scored.plain), None)
        if best is None:
            detail = "its result is empty or common, so the judge can't vouch for it"
            return self._answer(ranked[0].candidate, "common_result", detail)
        if not await self._verify(io, best):
            detail = "the verifier failed or was too slow"
            return self._answer(best.candidate, "verifier_failed", detail)
        if best.scored.score >= licence.least:
            return self._serve_or_audit(best, "judged", licence)

        hearing.chosen = best
        if licence.levels and not self._query.shadow:
            hearing.weight = licence.audits
        if by_rules:
            detail = "the guard accepts it, but the judge expects another result"
            return self._answer(by_rules.candidate, "judge_doubts", detail)
        reason, detail = {
            "learning": ("judge_learning", "the judge has too little evidence yet"),
            "serving": ("judge_refused", "the judge is not sure enough"),
            "stopped": ("judge_stopped", "the judge has stopped, as too many hits were wrong"),
        }[licence.state]
        return self._answer(best.candidate, reason, detail)

    async def _by_rules(self, io: Driver, ranked: list[Heard]) -> Heard | None:
        """The best candidate that the threshold and the guard would serve with no judge."""
        query, matcher = self._query, self._hearing.matcher
        for heard in ranked:
            neighbour, similarity = heard.candidate
            if query.settings.guard:
                if heard.scored.rival.approved and reaches(similarity, query.settings.threshold):
                    return heard
            elif (await matcher.decide(io, query.texts, neighbour.texts, similarity)).accept:
                return heard
        return None

    def _doubted(self, heard: Heard) -> bool:
        """Whether this tool's outcomes say that the guard is too kind to such pairs."""
        learner = self._judge.learner
        if heard.scored.plain or not learner.model or learner.model.examples < DOUBT_FROM:
            return False
        # While the guard has never been seen to err, it takes a much lower score.
        level = DOUBT_LEVEL if learner.model.guard_erred else len(LEVELS) - 1
        return heard.scored.estimate.odds < threshold(level, learner.budget)

    async def _verify(self, io: Driver, heard: Heard) -> bool:
        """Work the verifier's score into the judge's. False if it failed."""
        if self._query.settings.verifier is None or heard.scored.estimate.odds < HOPELESS:
            return True
        least = 1.0
        for a, b in zip(self._query.texts, heard.candidate.neighbour.texts, strict=True):
            score = 1.0 if a == b else await self._hearing.matcher.verify(io, a, b)
            if score is None:
                return False
            least = min(least, score)
        self._judge.learner.add_verifier(heard.scored, log_odds(least))
        return True

    def _serve_or_audit(self, heard: Heard, reason: str, licence: Licence) -> Search:
        self._hearing.chosen, self._hearing.audit = heard, True
        if not self._query.shadow and self._judge.draw(licence.audits):
            search = self._answer(heard.candidate, "audit", "drawn for an audit")
            search.found, search.audit = heard.found, True
            return search
        return self._serve(heard, reason)

    def _serve(self, heard: Heard, reason: str) -> Search:
        self._court.neighbours.buckets.touch(heard.candidate.neighbour)
        search = self._answer(heard.candidate, reason, None)
        search.found = heard.found
        return search

    def _answer(self, candidate: Candidate, reason: str, detail: str | None) -> Search:
        source, similarity = candidate.neighbour.key, candidate.similarity
        return Search(reason, None, source, similarity, detail)

    async def _live(self, io: Driver, candidate: Candidate) -> Found | None:
        hearing = self._hearing
        return await self._court.neighbours.live(io, hearing.nearby, candidate, hearing.fetch)
