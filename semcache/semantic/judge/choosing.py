"""Before the tool: score the candidates, and serve the best, audit it or let the call through."""

from collections import deque
from collections.abc import Container

from semcache.driver import Driver
from semcache.semantic.index.buckets import Candidate
from semcache.semantic.judge.budget import Allowance
from semcache.semantic.judge.call import JudgedCall, Option
from semcache.semantic.judge.common import UNRELATED
from semcache.semantic.judge.features import Groups, Match
from semcache.semantic.judge.labels import log_odds
from semcache.semantic.judge.profiles import Profile, read_answer, read_text
from semcache.semantic.load_limit import tool_seconds
from semcache.semantic.matcher import reaches
from semcache.semantic.search import Found, Search

AUDITS, AUDITS_OF_VOUCHED = 0.1, 0.05  # the share of would-be hits
GROUPS = 3  # that are scored
MOST_GUARDED = 8  # candidates; but all that reach the threshold, as with no judge
HOPELESS = log_odds(0.2)  # below these odds no verifier could make a hit, so none is asked
DOUBT_FROM = 30  # examples that a model needs before it may doubt the guard
UNUSUAL = 0.25  # an audit is never expected to be wrong more often than this
UNUSUAL_REFUSED = 0.5  # nor a refused match, where it tests for a change

_REFUSALS = {
    "learning": ("judge_learning", "the judge has too little evidence yet"),
    "serving": ("judge_refused", "the judge is not sure enough"),
    "stopped": ("judge_stopped", "the judge has stopped, as too many hits were wrong"),
}


class Choice:
    """`barred` holds the pairs of keys that were reported wrong."""

    def __init__(self, call: JudgedCall, barred: Container[tuple[str, str]]) -> None:
        self._call, self._query, self._judge = call, call.query, call.judge
        self._matcher, self._barred = call.lookup.matcher, barred
        self._refused: list[tuple[Candidate, str, str | None]] = []
        self._known: dict[str, Profile] = {}  # the candidates that have been read, by key
        self._agreed: set[str] = set()  # and those that have had this call's result before
        self._ruled_out: set[bytes] = set()  # digests
        self._guarded = 0

    async def make(self, io: Driver) -> Search:
        if admitted := await self._admit(io):
            await self._call.neighbours.workers.run(io, self._score, admitted)
        if self._call.options:
            return await self._decide(io, self._judge.allowance(self._call.tenant))
        # Only a live candidate is described: a dead one's text may have been purged.
        self._refused.sort(key=lambda refusal: -refusal[0].similarity)
        for candidate, reason, detail in self._refused:
            if await self._live(io, candidate):
                return _answer(candidate, reason, detail)
        return Search("no_neighbour")

    async def _admit(self, io: Driver) -> list[tuple[Candidate, Found, bool]]:
        """Live candidates of the nearest groups, with no veto, and whether the guard approves."""
        waiting, run = self._near(), self._call.neighbours.workers.run
        admitted: list[tuple[Candidate, Found, bool]] = []
        while waiting:
            taken = [(candidate, approved) for candidate, _, approved in admitted]
            passed, passed_over = await run(io, self._screen, waiting, taken)
            for candidate, approved in passed:
                if found := await self._live(io, candidate):
                    admitted.append((candidate, found, approved))
            if len(admitted) < len(taken) + len(passed):  # others may stand in for the dead
                waiting = passed_over
        return admitted

    def _near(self) -> deque[Candidate]:
        call, query, settings = self._call, self._query, self._query.settings
        least = min(settings.candidate_threshold, settings.threshold)
        near: deque[Candidate] = deque()
        for candidate in call.lookup.nearby.candidates:
            key, similarity = candidate.neighbour.key, candidate.similarity
            if profile := call.profiles.get(key):
                self._known[key], call.digests[key] = profile, profile.digest
            if not reaches(similarity, least):
                self._refused.append((candidate, "below_threshold", None))
                if similarity < UNRELATED:
                    call.strangers.append(candidate)
            elif (query.key, key) in self._barred:
                self._rule_out(candidate, "reported_wrong", "this match was reported as wrong")
            elif (agreed := call.agreements.agreed(query.key, key)) is False:
                self._rule_out(candidate, "judge_doubts", "these two have had different results")
            else:
                near.append(candidate)
                if agreed:
                    self._agreed.add(key)
        return near

    def _rule_out(self, candidate: Candidate, reason: str, detail: str) -> None:
        """With it goes its group, which would give the same answer."""
        self._refused.append((candidate, reason, detail))
        if digest := self._call.digests.get(candidate.neighbour.key):
            self._ruled_out.add(digest)

    def _screen(
        self, waiting: deque[Candidate], taken: list[tuple[Candidate, bool]]
    ) -> tuple[list[tuple[Candidate, bool]], deque[Candidate]]:
        """Those that get past the guard, and those that weren't needed. Blocks."""
        query, digests = self._query, self._call.digests

        def group(candidate: Candidate) -> object:
            return digests.get(candidate.neighbour.key, candidate.neighbour.key)

        approved = {group(candidate): approves for candidate, approves in taken}
        passed: list[tuple[Candidate, bool]] = []
        passed_over: deque[Candidate] = deque()
        while waiting:
            candidate = waiting.popleft()
            name = group(candidate)
            if name in self._ruled_out:
                continue
            close = query.settings.guard and reaches(candidate.similarity, query.settings.threshold)
            # One that may be vouched for is looked at until some candidate is.
            vouched = close or candidate.neighbour.key in self._agreed
            room = len(approved) < GROUPS and self._guarded < MOST_GUARDED
            if not (vouched and not any(approved.values())) and (name in approved or not room):
                passed_over.append(candidate)
                continue
            self._guarded += 1
            verdicts = list(map(self._matcher.compare, query.texts, candidate.neighbour.texts))
            if veto := next((each for each in verdicts if each.level == "different"), None):
                self._refused.append((candidate, veto.reason, veto.detail))
                self._call.strangers.append(candidate)
                continue
            same = query.settings.guard and all(each.level == "same" for each in verdicts)
            vouched = (same and close) or candidate.neighbour.key in self._agreed
            if vouched or (room and name not in approved):
                approved[name] = vouched
                passed.append((candidate, same))
            else:
                passed_over.append(candidate)
        return passed, passed_over

    def _score(self, admitted: list[tuple[Candidate, Found, bool]]) -> None:
        call = self._call
        texts = map(read_text, self._query.texts, call.lookup.nearby.embeddings)
        call.profile = Profile(tuple(texts))
        best: dict[bytes, tuple[Candidate, Found, Match]] = {}
        for candidate, found, approved in admitted:
            if profile := self._read(candidate, found):
                agreed = candidate.neighbour.key in self._agreed
                match = Match(profile, candidate.similarity, approved, agreed)
                if profile.digest not in best or approved or agreed:
                    best[profile.digest] = candidate, found, match
        rows = [row for digest, row in best.items() if digest not in self._ruled_out]
        if not rows:
            return
        groups: Groups = {}
        for neighbour, similarity in call.lookup.nearby.candidates:
            if profile := self._known.get(neighbour.key):
                groups.setdefault(profile.digest, []).append(Match(profile, similarity))
        matches = [match for _, _, match in rows]
        scores = self._judge.learner.score(call.tenant, call.profile, matches, groups)
        options = [Option(*row[:2], each) for row, each in zip(rows, scores, strict=True)]
        call.options = sorted(options, key=lambda option: -option.scored.score)

    def _read(self, candidate: Candidate, found: Found) -> Profile | None:
        call, neighbour, fetched_at = self._call, candidate.neighbour, found.entry.fetched_at
        profile = self._known.get(neighbour.key)
        if profile is None or profile.fetched_at != fetched_at:
            texts = list(profile.texts) if profile else []
            for text in neighbour.texts[len(texts) :]:  # another worker's entry, or one let go
                if (embedding := self._matcher.embed(text)) is None:
                    return None
                texts.append(read_text(text, embedding))
            profile = Profile(tuple(texts), read_answer(found.value, call.ignored), fetched_at)
            call.profiles.put(neighbour.key, profile, neighbour.owner)
            self._known[neighbour.key], call.digests[neighbour.key] = profile, profile.digest
        return profile

    async def _decide(self, io: Driver, allowance: Allowance) -> Search:
        call, judge = self._call, self._judge
        vouched, reason = await self._vouched(io) if allowance.state != "stopped" else (None, "")
        if vouched and judge.first_hits > 0 and not self._query.shadow:
            judge.first_hits -= 1
            return self._serve(vouched, reason)
        if vouched and not self._doubted(vouched, allowance):
            return self._serve_or_audit(vouched, reason, allowance)

        best = next((option for option in call.options if not option.scored.plain), None)
        if best is None:
            detail = "its result is empty or common, so the judge can't vouch for it"
            return _answer(call.options[0].candidate, "common_result", detail)
        if not await self._verify(io, best):
            return _answer(best.candidate, "verifier_failed", "the verifier failed or was too slow")
        error = best.error(allowance)
        if error <= allowance.limit:
            return self._serve_or_audit(best, "judged", allowance)

        call.chosen = best
        if allowance.state == "serving" and error <= UNUSUAL_REFUSED:
            call.expected = error
        elif allowance.state == "learning" and best is vouched:
            call.expected = min(error, UNUSUAL_REFUSED)
        if vouched:
            detail = "it would be served, but the judge expects another result"
            return _answer(vouched.candidate, "judge_doubts", detail)
        return _answer(best.candidate, *_REFUSALS[allowance.state])

    async def _vouched(self, io: Driver) -> tuple[Option | None, str]:
        """The best option that would be served with no judge, or whose result agreed before."""
        query = self._query
        for option in self._call.options:
            (neighbour, similarity), match = option.candidate, option.scored.match
            if query.settings.guard:
                similar = match.approved and reaches(similarity, query.settings.threshold)
            else:
                texts, within = (query.texts, neighbour.texts), tool_seconds(query)
                similar = (await self._matcher.decide(io, *texts, similarity, within=within)).accept
            if similar or (match.agreed and not option.scored.plain):
                return option, "similar" if similar else "judged"
        return None, ""

    def _doubted(self, option: Option, allowance: Allowance) -> bool:
        if option.scored.plain or self._judge.learner.model.examples < DOUBT_FROM:
            return False
        return option.error(allowance) > allowance.vouched_limit

    async def _verify(self, io: Driver, option: Option) -> bool:
        """Work the verifier's score into the judge's. False if it failed."""
        if self._query.settings.verifier is None or option.scored.score < HOPELESS:
            return True
        least, within = 1.0, tool_seconds(self._query)
        for a, b in zip(self._query.texts, option.candidate.neighbour.texts, strict=True):
            score = 1.0 if a == b else await self._matcher.verify(io, a, b, within)
            if score is None:
                return False
            least = min(least, score)
        self._judge.learner.add_verifier(option.scored, log_odds(least))
        return True

    def _serve_or_audit(self, option: Option, reason: str, allowance: Allowance) -> Search:
        call = self._call
        call.chosen, call.audit = option, True
        call.expected = min(option.error(allowance), UNUSUAL)
        match = option.scored.match
        rate = AUDITS_OF_VOUCHED if match.approved or match.agreed else AUDITS
        if not self._query.shadow and (allowance.suspicious or self._judge.audits(rate)):
            search = _answer(option.candidate, "audit", "drawn for an audit")
            search.found, search.audit = option.found, True
            return search
        return self._serve(option, reason)

    def _serve(self, option: Option, reason: str) -> Search:
        self._call.neighbours.buckets.touch(option.candidate.neighbour)
        if not option.scored.plain:
            self._judge.learner.spend(self._call.tenant, option.scored)
        search = _answer(option.candidate, reason, None)
        search.found = option.found
        return search

    async def _live(self, io: Driver, candidate: Candidate) -> Found | None:
        lookup = self._call.lookup
        return await self._call.neighbours.live(io, lookup.nearby, candidate, lookup.fetch)


def _answer(candidate: Candidate, reason: str, detail: str | None) -> Search:
    return Search(reason, None, candidate.neighbour.key, candidate.similarity, detail)
