"""What the functions that are put under one tool's name know of each other."""

from hashlib import sha256

from semcache.declaring.fingerprints import Fingerprint, is_constant

MAX_KEPT = 1000


class Namesakes:
    def __init__(self) -> None:
        self._first: str | None = None
        self._by_module: dict[str | None, Fingerprint] = {}
        # By code, and by whether a loop is running.
        self.gives_coroutine: set[tuple[str | None, bool]] = set()

    def add(self, fingerprint: Fingerprint) -> None:
        if len(self._by_module) >= MAX_KEPT or len(self.gives_coroutine) >= MAX_KEPT:
            self._by_module, self.gives_coroutine = {}, set()
        self._by_module.setdefault(fingerprint.module, fingerprint)

    def code_of(self, mine: Fingerprint) -> str:
        """Like code in two modules is told apart if each has its own objects, such as a client."""
        digest = mine.digest()
        for module, other in self._by_module.copy().items():
            if module != mine.module and other.digest() == digest:
                pairs = zip(mine.named(), other.named(), strict=False)
                if any(a is not b and not is_constant(a) for a, b in pairs):
                    return sha256(f"{digest}{mine.module}".encode()).hexdigest()[:24]
        return digest

    def is_first(self, code: str) -> bool:
        """Whether this was the first code to ask in this process."""
        self._first = self._first or code
        return self._first == code
