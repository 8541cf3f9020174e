"""What a running read has come to depend on, through the cached tools that it calls."""

from contextvars import ContextVar

from semcache.identity import Identity
from semcache.policy import Scope, narrowest
from semcache.stores.base import Stamps


class Frame:
    """Tasks and bound threads that the read starts see the same frame, and add to it."""

    __slots__ = (
        "approximate",
        "caller",
        "cost",
        "expires_at",
        "key",
        "parent",
        "scope",
        "spoiled",
        "stamps",
        "store",
    )

    def __init__(
        self, store: object, caller: Identity, key: str, scope: Scope, stamps: Stamps
    ) -> None:
        self.parent = current_frame.get()
        self.store, self.caller, self.key, self.scope = store, caller, key, scope
        self.stamps = dict(stamps)
        self.expires_at = float("inf")
        self.cost = 0.0
        self.approximate = False
        self.spoiled: str | None = None  # the reason why the result can't be stored

    def spoil(self, reason: str) -> None:
        self.spoiled = self.spoiled or reason

    def inherit(
        self, store: object, caller: Identity, scope: Scope, stamps: Stamps, expires_at: float
    ) -> None:
        if store is not self.store or not self.caller.shares(caller, scope):
            self.spoil("nested_other_identity")
        self.scope = narrowest(self.scope, scope)
        self.expires_at = min(self.expires_at, expires_at)
        for token, value in stamps.items():
            if self.stamps.setdefault(token, value) != value:
                self.spoil("raced_write")

    def within(self, key: str) -> bool:
        """Whether a fetch of this key is among those that led here."""
        frame: Frame | None = self
        while frame is not None and frame.key != key:
            frame = frame.parent
        return frame is not None


# Shared by all caches, so that a read notices calls to another cache's tools.
current_frame: ContextVar[Frame | None] = ContextVar("semcache.frame", default=None)


def spoil(reason: str) -> None:
    """Keep the read that is running, if there is one, from being stored."""
    frame = current_frame.get()
    if frame is not None:
        frame.spoil(reason)
