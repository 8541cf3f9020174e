"""A caller's identity, and the part that it adds to keys so that entries stay within a scope."""

from typing import Any
from uuid import UUID

from semcache.errors import IdentityError
from semcache.keys import digests
from semcache.policy import Scope
from semcache.values.codec import Unstorable

Name = str | int | UUID


def as_name(value: Name | None, what: str) -> str | None:
    """Return a tenant's, user's or session's name as text. `what` names it in the error."""
    if value is None:
        return None
    # str() of any other object may be the same for two people, or differ for one.
    if isinstance(value, bool) or not isinstance(value, Name) or not str(value).strip():
        raise IdentityError(f"{what} must be non-empty text, a number or a UUID, not {value!r}")
    try:
        return str(value).encode().decode()
    except UnicodeError:
        raise IdentityError(f"{what} must be well-formed text, not {value!r}") from None


class Identity:
    """One caller in one session.

    `space` is the hash that starts the names of the tenant's data in the store, and `public` is
    that of the data which belongs to no tenant.
    """

    __slots__ = (
        "_scopes",
        "_vary",
        "keys",
        "namespace",
        "public",
        "session",
        "space",
        "tenant",
        "user",
        "vary",
    )

    def __init__(
        self, namespace: str, tenant: str | None, user: str | None, session: str, vary: Any = None
    ) -> None:
        self.namespace, self.tenant, self.user, self.session = namespace, tenant, user, session
        self.vary = vary
        try:
            self._vary = digests.part(vary)
        except Unstorable as error:
            raise IdentityError(f"vary can't be part of a key: {error}") from None
        self.space = digests.space(namespace, tenant)
        self.public = digests.space(namespace, None)
        # Recently built keys are remembered, since hashing takes a tenth of a hit's time.
        self.keys: dict[tuple[Scope, bytes, bytes], str] = {}
        self._scopes: dict[Scope, tuple[str, bytes]] = {}

    @property
    def who(self) -> tuple[object, ...]:
        """The caller without the session, for telling whether two sessions have one caller."""
        return self.tenant, self.user, self._vary

    def scoped(self, scope: Scope, tool: str) -> tuple[str, bytes]:
        """Return the space that holds this caller's entries at a scope, and their keys' prefix.

        Raises `IdentityError`, naming the tool, if the scope needs a tenant or user that is absent.
        """
        found = self._scopes.get(scope)
        if found is None:
            needs = {"public": (), "user": ("tenant", "user")}.get(scope, ("tenant",))
            missing = " and ".join(need for need in needs if getattr(self, need) is None)
            if missing:
                raise IdentityError(
                    f"{tool} has scope {scope!r} but the call has no {missing}; {HOW_TO_IDENTIFY}"
                )
            who = {
                "public": (),
                "tenant": (self.tenant,),
                "user": (self.tenant, self.user),
                "session": (self.tenant, self.user, self.session),
            }[scope]
            space = self.public if scope == "public" else self.space
            prefix = digests.part(digests.FORMAT, self.namespace, scope, *who) + self._vary
            found = self._scopes[scope] = (space, prefix)
        return found

    def shares(self, other: "Identity", scope: Scope) -> bool:
        """Return True if the two callers see the same entries at a scope."""
        try:
            return self.scoped(scope, "") == other.scoped(scope, "")
        except IdentityError:
            return False


HOW_TO_IDENTIFY = (
    "call it inside `with cache.session(tenant=..., user=...)`. Cache(tenant=..., user=...) names "
    "the caller only until a session is opened for another. In a thread or a forked process, run "
    "cache.bind(function). If a generator opens the session, run a stream as "
    "cache.stream(generator), and give a dependency's session lend=True"
)
