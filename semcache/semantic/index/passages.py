"""The items that a search tool has returned, as its bucket keeps them.

Together they are a small copy of the part of the corpus that people ask about, against which the
cache can run a new query.
"""

import hashlib
from collections.abc import Iterable

import msgspec

from semcache.semantic.index.rows import Rows


class Passage(msgspec.Struct, gc=False, eq=False):
    """One item's text. Every entry of a bucket that has the item shares this object."""

    digest: bytes  # of its text
    text: str | None  # None once it has been embedded
    vector: bytes = b""  # empty until then, or if the model can't represent it
    words: str = ""  # its topic words, each between spaces
    row: int = 0  # its place in its bucket's `Rows`
    holders: dict[str, None] = {}  # the keys of the entries that have it

    @classmethod
    def of(cls, text: str) -> "Passage":
        """Make a passage that has yet to be embedded."""
        digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=12).digest()
        return cls(digest, text or None)


class Passages(msgspec.Struct, gc=False):
    """One bucket's distinct passages. Each goes when the last entry that has it does."""

    by_digest: dict[bytes, Passage] = {}
    rows: Rows[Passage] = msgspec.field(default_factory=Rows)
    pending: int = 0  # how many have yet to be embedded

    def hold(self, key: str, passages: Iterable[Passage]) -> tuple[Passage, ...]:
        """Add the passages of the entry at `key`, and return the bucket's own object for each."""
        held = []
        for new in passages:
            if (known := self.by_digest.get(new.digest)) is None:
                known = self.by_digest[new.digest] = Passage(new.digest, new.text or "")
                self.pending += 1
            if new.text is None:
                self.complete(known, new.vector, new.words)
            known.holders[key] = None
            held.append(known)
        return tuple(held)

    def complete(self, passage: Passage, vector: bytes, words: str) -> None:
        """Give a passage its vector and words, unless it has them or has left the bucket."""
        if passage.text is not None and self.by_digest.get(passage.digest) is passage:
            passage.vector, passage.words, passage.text = vector, words, None
            self.pending -= 1
            if vector:
                self.rows.add(passage)

    def release(self, key: str, passages: Iterable[Passage]) -> None:
        """Let go of the passages of the entry at `key`, and drop those that no other entry has."""
        for passage in dict.fromkeys(passages):
            del passage.holders[key]
            if not passage.holders:
                del self.by_digest[passage.digest]
                self.pending -= passage.text is not None
                if passage.vector and self.rows.remove(passage):
                    self.by_digest = dict(self.by_digest)  # a dict never gives memory back
