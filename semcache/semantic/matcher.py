"""The `Matcher`, which holds one tool's models and rules, and answers questions about texts.

A text's *terms* are its content words as the guard reads them. Texts that the guard accepts for
each other have the same terms, so a hash of the terms often finds a match with no embedding.
"""

import hashlib
import logging
import math
import re
from importlib import resources
from itertools import takewhile
from typing import cast

import numpy as np

from semcache.driver import Driver
from semcache.semantic import guard
from semcache.semantic.models.embedders import Embedding, load_embedder
from semcache.semantic.models.embedding import unit
from semcache.semantic.models.nli import load_entailment, score_needed
from semcache.semantic.models.reranker import load_reranker
from semcache.semantic.models.verifier import Verifier
from semcache.semantic.settings import Semantic
from semcache.semantic.text import NORMALISATION_VERSION, normalise

log = logging.getLogger("semcache")

LONGEST_TEXT = 20_000  # characters; far past any window, and refused before any work is done
_LONGEST_BY_TERMS = 200  # characters, of a text that gets a stand-in vector
_PASSAGE_CHARACTERS = 1000  # about the default model's window
_PLAIN_TEXT = re.compile(r"[\w!-~]+")
_HAN = re.compile("[\u4e00-\u9fff]")
_UNGUARDED = guard.Verdict("unsure", "words_differ", "the wording differs")
_TOO_LONG = guard.Verdict("different", "text_unsupported", "the text is too long")


def _rules_digest() -> bytes:
    """Hash the guard's code and word lists.

    Any edit to them may change a text's terms, even where the model signature stays the same. So
    a worker trusts the terms that another has shared only if their digests are equal.
    """
    package = resources.files(guard)
    files = [*package.iterdir(), *(package / "languages").iterdir()]
    sources = sorted(file.read_bytes() for file in files if file.is_file())
    return hashlib.sha256(b"".join(sources)).digest()[:8]


RULES_DIGEST = _rules_digest()


def _search_mark(settings: Semantic) -> str:
    """Return what search mode adds to the model signature, since it embeds other texts."""
    if not settings.search:
        return ""
    if settings.items is None:
        return "-search"
    where = getattr(settings.items, "__qualname__", settings.items)
    return f"-search{hashlib.sha256(ascii(where).encode()).hexdigest()[:8]}"


class Matcher:
    """A tool's embedder, threshold, guard and verifier. Making one loads the models, and blocks."""

    def __init__(self, settings: Semantic) -> None:
        self.settings = settings
        self._embedder = load_embedder(settings.model, settings.device)
        self.may_be_remote: bool = getattr(self._embedder, "may_be_remote", False)
        # The size of one field's vector. A user's own embedder shows it only by its first one.
        self.vector_bytes: int = 4 * getattr(self._embedder, "dimensions", 0)
        rules = f"g{guard.RULES_VERSION}" if settings.guard else "plain"
        self._guard = guard.Guard(settings.keywords, settings.synonyms)
        rules += self._guard.mark
        model = self._embedder.signature + _search_mark(settings)
        # Vectors, calibrations and judges are valid only for the signature they were made with.
        self.model_signature = f"{model}-n{NORMALISATION_VERSION}-{rules}"
        # Whether calls are looked up by their terms. Search mode always ranks by vectors, and it
        # embeds the filler words too, as they help it to find items.
        self.by_terms = settings.guard and not settings.search
        function = settings.verifier
        if isinstance(function, str):  # "nli"
            function = load_entailment(settings.device)
        self._verifier = None if function is None else Verifier(function, settings.verifier_timeout)
        if settings.same_result == "relevance":
            load_reranker(settings.device)  # so that a missing extra shows before the first audit
        if settings.calibrated_on not in (None, self.model_signature):
            log.warning(
                "the threshold %s was calibrated on another model or other rules (%s, now %s); "
                "run `semcache calibrate` again",
                settings.threshold,
                settings.calibrated_on,
                self.model_signature,
            )

    def compare(self, a: str, b: str) -> guard.Verdict:
        """Return the guard's verdict. With the guard off, any difference is "unsure"."""
        if max(len(a), len(b)) > LONGEST_TEXT:
            return _TOO_LONG
        if self.settings.guard:
            return self._guard.compare(a, b)
        return guard.EQUIVALENT if normalise(a) == normalise(b) else _UNGUARDED

    def key(self, text: str) -> str | None:
        """Return a key shared by all texts that `compare` calls the same, or None if too long."""
        if len(text) > LONGEST_TEXT:
            return None
        return self._guard.key(text) if self.settings.guard else normalise(text)

    def hash_terms(self, texts: tuple[str, ...]) -> int:
        """Return a hash by which to look a call up by its terms. It is 0 unless `by_terms`."""
        if not self.by_terms:
            return 0
        keys = ascii([*map(self.key, texts)]).encode()
        return int.from_bytes(hashlib.blake2b(keys, digest_size=7).digest()) + 1

    def reads_chinese(self, texts: tuple[str, ...]) -> bool:
        """Return True if a vector of these texts depends on the guard's Chinese word lists."""
        return self.settings.guard and any(map(_HAN.search, texts))

    def reads_as_same(self, a: tuple[str, ...], b: tuple[str, ...]) -> bool:
        """Return True if the guard finds that two calls mean the same in every field."""
        return all(verdict.level == "same" for verdict in map(self.compare, a, b))

    def embeds_alike(self, a: tuple[str, ...], b: tuple[str, ...], *, embedded: bool) -> bool:
        """Return True if two calls are sure to have a similarity of 1, without embedding them.

        That is so if the model would be given the same texts, and can represent them. `embedded`
        says that `b` already has a vector.
        """
        tokenise = getattr(self._embedder, "tokenise", None)
        for first, second in zip(map(self.rewrite, a), map(self.rewrite, b), strict=True):
            if first != second:
                return False
            # The vector of a Chinese text may be a stand-in, which shows nothing about the model.
            by_model = embedded and (self.may_be_remote or not _HAN.search(first))
            if not (by_model or (tokenise and tokenise(first))):
                return False
        return True

    def terms(self, text: str) -> tuple[str, ...]:
        """Return the content words in order, in one spelling for each synonym and inflection."""
        return self._guard.terms(text) if len(text) <= LONGEST_TEXT else ()

    def rewrite(self, text: str) -> str:
        """Return the form in which a text is embedded. It may not exceed `LONGEST_TEXT`."""
        return self._guard.rewrite(text) if self.by_terms else self._guard.respell(text)

    def embed(self, text: str) -> Embedding | None:
        """Embed one field's text, or return None if it can't be represented. Blocks."""
        if len(text) > LONGEST_TEXT:
            return None
        embedding = self._embedder.embed(self.rewrite(text))
        if embedding:
            self.vector_bytes = embedding.vector.nbytes
        return embedding or (self._stand_in(text) if self.settings.guard else None)

    def embed_all(self, texts: tuple[str, ...]) -> list[Embedding] | None:
        """Embed each field of a call, or return None if any can't be represented. Blocks."""
        embeddings = list(takewhile(bool, map(self.embed, texts)))
        return cast(list[Embedding], embeddings) if len(embeddings) == len(texts) else None

    def embed_passage(self, text: str) -> bytes:
        """Embed as much of a result's item as the model can read. Empty if nothing. Blocks."""
        text = text[:_PASSAGE_CHARACTERS]
        embedding = self._embedder.embed(text)
        if embedding is None:  # it is past the window, or has a symbol that the model doesn't know
            text = " ".join(_PLAIN_TEXT.findall(text))
            tokenise = getattr(self._embedder, "tokenise", bool)
            text = " ".join(filter(tokenise, text.split()))
        while embedding is None and text:
            embedding = self._embedder.embed(text)
            text = text[: len(text) * 2 // 3]
        return embedding.vector.tobytes() if embedding else b""

    def _stand_in(self, text: str) -> Embedding | None:
        """Make up a vector for Chinese text that the guard can read but the model can't.

        A set of terms seeds a random direction, so texts with the same terms score 1 and all
        others about 0. That only finds the candidate; the guard still has to accept it.
        """
        text = normalise(text)
        dimensions = getattr(self._embedder, "dimensions", 0)
        if dimensions < 256 or len(text) > _LONGEST_BY_TERMS or not _HAN.search(text):
            return None
        if not (terms := sorted(self.terms(text))):
            return None
        bits = hashlib.shake_256(ascii(terms).encode()).digest(dimensions)
        return Embedding(unit(np.frombuffer(bits, np.uint8) - 127.5))

    async def verify(self, io: Driver, a: str, b: str, within: float = math.inf) -> float | None:
        """Return the verifier's score from 0 to 1, or None if it is absent, fails or is slow."""
        if self._verifier is None:
            return None
        return await self._verifier.score(io, normalise(a), normalise(b), within)

    async def score_needed(self, io: Driver, a: str, b: str, doubt: guard.Verdict) -> float | None:
        """Return the verifier's score that would settle the guard's doubt, or None if none can."""
        if self.settings.verifier == "nli":
            return await io.offload(score_needed, normalise(a), normalise(b), doubt.reason)
        return 0.5


def reaches(similarity: float, threshold: float) -> bool:
    """Return True if a similarity meets a threshold, allowing for float32 rounding."""
    return similarity >= threshold - 1e-6
