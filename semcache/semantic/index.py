"""The FAISS indexes. Each only shortlists rows of a bucket; `score` then ranks them exactly.

A vector is the float32 bytes of one unit vector for each text field, end to end. Nothing here is
thread-safe: the caller holds a lock.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import faiss
import numpy as np
from numpy.typing import NDArray


def _matrix(vectors: Sequence[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1)


def score(vectors: Sequence[bytes], query: bytes, fields: int) -> list[float]:
    """Each vector's cosine with the query, on the field where they agree least."""
    rows = _matrix(vectors).reshape(len(vectors), fields, -1)
    cosines = np.einsum("rfd,fd->rf", rows, _matrix([query]).reshape(fields, -1))
    return cosines.min(axis=1).clip(-1, 1).tolist()  # type: ignore[no-any-return]


@contextmanager
def _one_thread() -> Iterator[None]:
    """One query gains nothing from OpenMP, and a team of threads hangs in a forked child."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)


class Index:
    """An exact scan of every vector."""

    shortlist = 64

    def __init__(self, vectors: Sequence[bytes]) -> None:
        self._index = faiss.IndexFlatIP(len(vectors[0]) // 4)
        self._index.add(_matrix(vectors))

    def add(self, vector: bytes) -> None:
        self._index.add(_matrix([vector]))

    def remove(self, row: int) -> None:
        """Move the last row into this one, as the bucket does. FAISS would shift every row."""
        last = self._index.ntotal - 1
        rows = faiss.rev_swig_ptr(self._index.get_xb(), (last + 1) * self._index.d)
        rows = rows.reshape(last + 1, -1)
        rows[row] = rows[last]
        self._index.remove_ids(faiss.IDSelectorRange(last, last + 1))

    def search(self, vector: bytes) -> list[int]:
        with _one_thread():
            _, rows = self._index.search(_matrix([vector]), self.shortlist)
        return [row for row in rows[0].tolist() if row >= 0]
