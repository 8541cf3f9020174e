"""What an embedder is, and what it returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

# No tokenizer fits more characters than this into a token on average, so longer text is refused
# without being tokenized.
CHARACTERS_PER_TOKEN = 32


@dataclass(frozen=True, slots=True, eq=False)
class Embedding:
    """A text's vector and, if the model gives them, those of its tokens, which a judge uses."""

    vector: Vectors  # unit length
    tokens: Vectors | None = None  # a unit row for each of `pieces`, without special tokens
    pieces: tuple[str, ...] = ()


class Embedder(Protocol):
    """A loaded model that turns texts into vectors."""

    @property
    def signature(self) -> str:
        """A hash that identifies the model. It changes whenever the vectors would."""

    def embed(self, text: str) -> Embedding | None:
        """Embed a text, or return None if it is empty, too long or has unknown tokens.

        Many threads may call this at once.
        """


def unit(values: Any) -> Vectors:
    """Scale a vector, or each row of a matrix, to length one."""
    array = np.asarray(values, dtype=np.float32)
    length = np.sqrt((array * array).sum(axis=-1, keepdims=True))
    return array / np.maximum(length, np.float32(1e-12))  # type: ignore[no-any-return]


def joined(embeddings: Iterable[Embedding]) -> bytes:
    """Return a call's vector as the index keeps it: those of its fields, end to end."""
    return b"".join(embedding.vector.tobytes() for embedding in embeddings)


def may_fit(text: str, window: int) -> bool:
    """Return False if a text is clearly too long for a window of so many tokens.

    Tokenizers raise on a lone surrogate, so a text with one is refused too.
    """
    if len(text) > window * CHARACTERS_PER_TOKEN:
        return False
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)
