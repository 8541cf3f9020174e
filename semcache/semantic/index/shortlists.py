"""The FAISS indexes. Each only shortlists rows of a bucket; `score` then ranks them exactly.

A vector is the float32 bytes of one unit vector for each text field, end to end. Nothing here is
thread-safe: the caller holds a lock.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from semcache.semantic.models.threads import holding_exit

FLAT_LIMIT = 2048  # the most vectors that are scanned exactly
BATCH = 32  # a batch of rows costs little more to add than one
BITS = 512  # FAISS has a fast scan for 256 and 512, but not for the 384 between


def _matrix(vectors: Sequence[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1)


def score(vectors: Sequence[bytes], query: bytes, fields: int) -> list[float]:
    """Return each vector's cosine with the query, on the field where they agree least."""
    if fields == 1:  # the usual case, in a third of the time
        return _matrix(vectors).dot(np.frombuffer(query, np.float32)).tolist()  # type: ignore[no-any-return]
    rows = _matrix(vectors).reshape(len(vectors), fields, -1)
    cosines = np.einsum("rfd,fd->rf", rows, _matrix([query]).reshape(fields, -1))
    return cosines.min(axis=1).tolist()  # type: ignore[no-any-return]


class VectorIndex(ABC):
    """A FAISS index whose rows are numbered as in `Rows`, which fills a gap with its last row."""

    fewest = 0  # a search returns at least this many rows, if there are so many
    is_exact = False  # whether its scores are the inner products themselves
    suits: range  # the sizes that it is good for; outside them, `Rows` builds another index
    _index: Any
    _waiting: list[bytes]  # rows that FAISS has yet to be given

    @abstractmethod
    def _encode(self, vectors: Sequence[bytes]) -> NDArray[Any]:
        """Return the vectors in the form that this kind of FAISS index takes."""

    @abstractmethod
    def _storage(self) -> Any:
        """Return the bytes in which FAISS keeps its rows."""

    def add(self, vectors: Sequence[bytes]) -> None:
        self._waiting += vectors
        if len(self._waiting) >= BATCH:
            self._flush()

    @holding_exit()
    def _flush(self) -> None:
        if self._waiting:
            self._index.add(self._encode(self._waiting))
            self._waiting = []

    @holding_exit()
    def remove(self, row: int) -> None:
        """Overwrite a row with the last one, in constant time.

        FAISS's own `remove_ids` would visit every row, and renumber the later ones.
        """
        self._flush()
        storage, last, width = self._storage(), self._index.ntotal - 1, self._index.code_size
        rows = faiss.rev_swig_ptr(storage.data(), (last + 1) * width).reshape(-1, width)
        rows[row] = rows[last]
        storage.resize(last * width)
        self._index.ntotal = last

    def search(self, vector: bytes, count: int) -> tuple[list[int], list[float]]:
        """Return rows that include, or very likely include, the `count` nearest, with scores."""
        if self._waiting:
            self._flush()
        query, count = self._encode([vector]), min(max(count, self.fewest), self._index.ntotal)
        with holding_exit():
            # One query gains nothing from OpenMP, and a team of threads hangs in a forked child.
            threads = faiss.omp_get_max_threads()
            faiss.omp_set_num_threads(1)
            try:
                scores, rows = self._index.search(query, count)
            finally:
                faiss.omp_set_num_threads(threads)
        return rows[0].tolist(), scores[0].tolist()


class Flat(VectorIndex):
    """An exact scan of every vector."""

    is_exact = True

    def __init__(self, vectors: Sequence[bytes]) -> None:
        # FAISS keeps the memory of rows that it once had, so a bucket that halves starts afresh.
        self.suits = range(len(vectors) // 2, min(2 * len(vectors), FLAT_LIMIT) + 1)
        self._index = faiss.IndexFlatIP(len(vectors[0]) // 4)
        self._waiting = []
        self.add(vectors)

    def _encode(self, vectors: Sequence[bytes]) -> NDArray[np.float32]:
        return _matrix(vectors)

    def _storage(self) -> Any:
        return self._index.codes


class Binary(VectorIndex):
    """A scan of 64-byte sketches: on which side of each of 512 planes a vector lies.

    Unlike a graph or a partition it needs no training or rebuilding, so recall doesn't decay as
    entries come and go, and nobody waits for maintenance.
    """

    fewest = 256
    suits = range(FLAT_LIMIT // 2, sys.maxsize)

    def __init__(self, vectors: Sequence[bytes]) -> None:
        self._planes = _planes(len(vectors[0]) // 4)
        # Planes through the bucket's middle still split texts that are all much alike.
        self._middle = _matrix(vectors).mean(axis=0)
        self._index = faiss.IndexBinaryFlat(BITS)
        self._waiting = []
        self.add(vectors)

    def _encode(self, vectors: Sequence[bytes]) -> NDArray[np.uint8]:
        return np.packbits((_matrix(vectors) - self._middle) @ self._planes > 0, axis=1)

    def _storage(self) -> Any:
        return self._index.xb


@cache
def _planes(dimensions: int) -> NDArray[np.float32]:
    """Return the normals of the planes, as cosine bases with random signs.

    Planes at right angles to each other tell more vectors apart than random ones would.
    """
    steps = np.arange(dimensions) + 0.5
    basis = np.cos(np.pi / dimensions * np.outer(steps, steps[:BITS]))
    signs = np.random.default_rng(0).choice([-1, 1], (math.ceil(BITS / dimensions), dimensions, 1))
    return np.hstack([basis * flips for flips in signs])[:, :BITS].astype(np.float32)


@holding_exit()
def build(vectors: Sequence[bytes]) -> VectorIndex:
    """Build the index that suits this many vectors."""
    return Flat(vectors) if len(vectors) <= FLAT_LIMIT else Binary(vectors)
