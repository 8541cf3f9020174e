"""What the functions that are put under one tool's name know of each other."""

from hashlib import sha256

from semcache.declaring.fingerprints import Fingerprint, is_constant

MAX_KEPT = 1000


class Namesakes:
    def __init__(self) -> None:
        self._first: str | None = None
        self._modules: dict[str, list[tuple[str, object]]] = {}  # by digest
        # By code, and by whether a loop is running.
        self.gives_coroutine: set[tuple[str | None, bool]] = set()

    def code_of(self, fingerprint: Fingerprint) -> str:
        """Like code in two modules is told apart if each has its own objects, such as a client."""
        digest = fingerprint.digest()
        mine = [pair for pair in fingerprint.named() if not is_constant(pair[1])]
        if len(self._modules) >= MAX_KEPT:
            self._modules.clear()
            self.gives_coroutine.clear()
        first = self._modules.setdefault(digest, mine) if mine else mine
        for (module, value), (other_module, other) in zip(mine, first, strict=False):
            if module != other_module and value is not other:
                return sha256(f"{digest}{module}".encode()).hexdigest()[:24]
        return digest

    def is_first(self, code: str) -> bool:
        """Whether this was the first code to ask in this process."""
        self._first = self._first or code
        return self._first == code
