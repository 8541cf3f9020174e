"""Profiles: a call's texts and result, prepared once so that features are quick to compute."""

import re
import zlib
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from semcache.semantic import comparators
from semcache.semantic.models.embedding import Embedding, Vectors, unit
from semcache.semantic.text import normalise
from semcache.semantic.words import FUNCTION_WORDS, UNSPACED, stem
from semcache.support.hashing import json_digest

RESULT_CHARACTERS = 3000  # how much of a result is read for words
SLOTS = 256  # that a result's words are hashed into
SCALE = 127.0  # what a unit vector is multiplied by, to quantise it to int8

NEGATIONS = frozenset(("not", "no", "never", "without", "none", "nor", "neither", "t", "except"))
_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+|[^\w\s,.?!'\";:`’“”]")
_NAME = re.compile(r"(?<=[\w,\"'] )[\"']?([A-Z]\w+)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")  # between the words of camelCase


@dataclass(frozen=True, slots=True)
class Text:
    """One text argument, as words, stems and word vectors."""

    words: tuple[str, ...]  # distinct, in order
    stems: tuple[str, ...]  # one for each word
    content: frozenset[str]  # the stems of all but function words
    bigrams: frozenset[int]
    names: frozenset[str]
    negations: int
    rows: dict[str, int]  # a stem's row in `vectors`; the embedder may not have seen every word
    vectors: NDArray[np.int8] | None


@dataclass(frozen=True, slots=True)
class Answer:
    """A tool's result, as a bag of words and a digest."""

    words: frozenset[str]  # and their stems
    slots: NDArray[np.bool_]  # a hashed bag of its stems
    digest: bytes  # calls with equal digests form a group
    empty: bool


@dataclass(frozen=True, slots=True)
class Profile:
    """One call's texts and, once the tool has run, its result."""

    texts: tuple[Text, ...]
    answer: Answer | None = None
    fetched_at: float | None = None  # of the entry that held the result

    @property
    def digest(self) -> bytes:
        assert self.answer
        return self.answer.digest

    def size(self) -> int:
        """Return its rough size in bytes, with Python's overhead for each word."""
        vectors = sum(text.vectors.nbytes for text in self.texts if text.vectors is not None)
        words = sum(len(text.words) for text in self.texts)
        return 1400 + vectors + 250 * words + 80 * len(self.answer.words if self.answer else ())

    @property
    def content(self) -> frozenset[str]:
        """The stems of the content words in all of its texts."""
        return self.texts[0].content.union(*(text.content for text in self.texts[1:]))


@lru_cache(maxsize=2**14)
def stem_hash(stem: str) -> int:
    """Return a number for a stem that, unlike `hash`, is the same in every process."""
    return zlib.crc32(stem.encode(errors="replace"))


def read_text(text: str, embedding: Embedding) -> Text:
    """Split a text into words, and take their vectors from its embedding."""
    text = normalise(text)
    sequence = _WORD.findall(text.casefold())
    words = tuple(dict.fromkeys(sequence))
    names = () if text.isupper() else _NAME.findall(text)
    rows, vectors = _word_vectors(embedding)
    return Text(
        words=words,
        stems=tuple(map(stem, words)),
        content=frozenset(stem(word) for word in words if word not in FUNCTION_WORDS),
        bigrams=frozenset(map(hash, pairwise(stem_hash(stem(word)) for word in sequence))),
        names=frozenset(stem(name.casefold()) for name in names),
        negations=sum(word in NEGATIONS for word in sequence),
        rows=rows,
        vectors=vectors,
    )


def read_answer(result: Any, ignore: tuple[str, ...]) -> Answer:
    """Reduce a result to its words and its digest, leaving out the fields in `ignore`."""
    data = comparators.plain(result, ignore)
    text = data if isinstance(data, str) else msgspec.json.encode(data).decode()
    words = set(_WORD.findall(_HUMP.sub(" ", text[:RESULT_CHARACTERS]).casefold()))
    stems, slots = set(map(stem, words)), np.zeros(SLOTS, np.bool_)
    slots[[stem_hash(each) % SLOTS for each in stems]] = True
    digest, empty = json_digest(data).encode(), comparators.is_empty(data)
    return Answer(words=frozenset(words | stems), slots=slots, digest=digest, empty=empty)


def alignment(a: Text, b: Text) -> Vectors | None:
    """Return the cosine of each word of a with each word of b, or None without word vectors."""
    if a.vectors is None or b.vectors is None:
        return None
    return a.vectors.astype(np.float32) @ b.vectors.astype(np.float32).T / np.float32(SCALE**2)


def _word_vectors(embedding: Embedding) -> tuple[dict[str, int], NDArray[np.int8] | None]:
    """Return the row of each stem, and a matrix with one quantised vector for each word.

    A word's vector is the sum of its pieces', as WordPiece, SentencePiece and byte-level BPE mark
    them.
    """
    if embedding.tokens is None or not embedding.pieces:
        return {}, None
    marks_starts = any(piece.startswith(("▁", "Ġ")) for piece in islice(embedding.pieces, 4))
    words: list[str] = []
    starts = []
    for position, piece in enumerate(embedding.pieces):
        bare = piece.removeprefix("##").lstrip("▁Ġ").casefold()
        joins = piece.startswith("##") or (
            marks_starts and piece[:1] not in "▁Ġ" and bare.isalnum()
        )
        if joins and words:
            words[-1] += bare
        else:
            words.append(bare)
            starts.append(position)
    vectors = unit(np.add.reduceat(embedding.tokens, starts))
    rows = {stem(word): row for row, word in enumerate(words)}
    return rows, np.rint(vectors * SCALE).astype(np.int8)
