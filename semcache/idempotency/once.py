"""Running a write at most once for each key.

An attempt claims its key before the tool runs, renews the claim while it does, and then records the
outcome. Only an attempt that never started, or that paused for approval, gives its key back.

A repeat waits while the first attempt runs, and then gets its result. If that attempt raised or
died, nobody knows whether the back end applied it, so a repeat raises until `cache.resolve` says.

Every change to a record is a compare-and-swap on the random tag with which the record starts.
"""

import logging
import time
import weakref
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from semcache.calls.call import WriteCall
from semcache.driver import ASYNC, Driver, Flow
from semcache.errors import ConfigError, IdempotencyError, SemcacheError, StoreError
from semcache.freshness.resources import read_tokens
from semcache.idempotency.claims import Claim
from semcache.idempotency.records import PURGED, RecordChange, Records
from semcache.keys import digests
from semcache.keys.identity import Identity, Name
from semcache.options import MEGABYTE, Options
from semcache.reasons import IdempotencyReason
from semcache.stores.attempts import ABSENT, TAG, Attempt, decode_attempt, encode_attempt, new_tag
from semcache.stores.renewal import Renewal, Renewer
from semcache.values import codec

log = logging.getLogger("semcache")

Perform = Callable[[], Flow[Any]]  # runs the write, under its lease

_MAX_ARGUMENT_BYTES = 256 * MEGABYTE  # a write may carry a whole file
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.25  # seconds between looks at a running attempt
_UNFINISHED = "returned a stream or a future"
_HOW_TO_RESOLVE = "check the back end, then call cache.resolve(tool, key, applied=...)"


class Idempotency:
    """Runs the writes of one cache that have an idempotency key."""

    def __init__(
        self,
        store_target: Any,
        options: Options,
        clock: Callable[[], float],
        values: codec.Codec = codec.BUILT_IN,
    ) -> None:
        self.records = Records(store_target, options, clock)
        self._options, self._clock, self._values = options, clock, values
        self._renewer = Renewer(period=options.lease / 4)
        # The claims of writes that have returned inside a transaction which is still open.
        self._uncommitted = weakref.WeakValueDictionary[bytes, Claim]()  # by tag

    async def once(self, io: Driver, call: WriteCall, key: Any, perform: Perform) -> Any:
        """Return the result of `perform()`, or that of the earlier attempt with this key."""
        try:
            name = _name(call.session.identity, call.tool.name, key)
            mine, tag = _new_attempt(call, self._values), new_tag()
            earlier = await self._claim(io, call, name, tag, mine)
            if earlier:
                call.event.reason = "idempotent_repeat"
                if earlier.deferred and not io.is_async:  # this caller expects a coroutine too
                    return self.once(ASYNC, call, key, perform)
                return _first_result(call.tool.name, earlier, self._values)
        except SemcacheError as error:
            call.event.error = type(error).__name__
            call.event.reason = (
                error.reason if isinstance(error, IdempotencyError) else "store_error"
            )
            raise
        return await self._attempt(io, Claim(io, call, name, tag, mine), perform)

    async def resolve(
        self, io: Driver, caller: Identity, tool: str, key: Any, applied: bool, result: Any = None
    ) -> None:
        """Settle an unknown outcome: record its result, or free the key if nothing was applied."""
        name, attempts = _name(caller, tool, key), self.records.attempts
        present = await attempts.swap(io, name, (), ABSENT, 0)  # accepts no tag, so only reads
        found = decode_attempt(present)
        if present == ABSENT:
            raise _refusal(
                "idempotency_not_found", tool, "this tenant has no attempt with this key"
            )
        if found and self._is_running(found):
            raise _refusal(
                "idempotency_in_progress", tool, "the attempt with this key is still running"
            )
        if found and found.state == "returned" and (found.result is not None or not applied):
            raise _refusal(
                "idempotency_conflict", tool, "the attempt with this key is known to have returned"
            )
        record = ABSENT
        if applied:
            if found is None:
                raise _refusal(
                    "idempotency_unknown", tool, "this key's record can't be read, only freed"
                )
            found = self._returned(found, result)
            if found.result is None:
                raise _refusal(
                    "idempotency_result_lost", tool, f"this result can't be stored: {found.note}"
                )
            record = encode_attempt(new_tag(), found)
        ttl = self._options.idempotency_ttl
        if await io.protect(attempts.swap(io, name, [present[:TAG]], record, ttl)) != record:
            raise _refusal(
                "idempotency_conflict", tool, "the attempt with this key has just changed"
            )

    def close(self) -> None:
        self.records.close()

    async def _claim(
        self, io: Driver, call: WriteCall, name: str, tag: bytes, mine: Attempt
    ) -> Attempt | None:
        """Claim a key and return None, or return the earlier attempt once that has stopped.

        Raises `IdempotencyError` if that attempt was of another call, or goes on for too long.
        """
        deadline, pause = time.monotonic() + self._options.flight_timeout, _FIRST_PAUSE
        tool, accepted = call.tool.name, [ABSENT]
        while True:
            claiming = self._mark_running(name, accepted, tag, mine)
            present = await self._try_claim(io, tool, claiming)
            if present[:TAG] == tag:
                return None
            # A repeat in the same transaction can't wait for the commit, so it gets the outcome.
            held = self._uncommitted.get(present[:TAG])
            if held and held.transaction is call.transaction:
                earlier = held.outcome
            else:
                earlier = decode_attempt(present)
            if earlier is None:
                why = "this key's record is damaged, or was made by a later release"
                raise _refusal("idempotency_unknown", tool, f"{why}; {_HOW_TO_RESOLVE}")
            if earlier.expires_at <= self._clock():  # so the key is free, and we may replace it
                accepted = [ABSENT, present[:TAG]]
                continue
            if earlier.caller != mine.caller:
                raise _refusal(
                    "idempotency_conflict", tool, "another caller has used this idempotency key"
                )
            if earlier.arguments != mine.arguments:
                raise _refusal(
                    "idempotency_conflict", tool, "this key was used with other arguments"
                )
            # A sync caller of a deferred write is on the loop that has to finish it.
            if not self._is_running(earlier) or (earlier.deferred and not io.is_async):
                return earlier
            if time.monotonic() > deadline:
                raise _refusal(
                    "idempotency_in_progress", tool, "an attempt with this key is still running"
                )
            await io.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _try_claim(self, io: Driver, tool: str, claim: RecordChange) -> bytes:
        """Send a claim, and return the key's record. If the reply is lost, undo the claim."""
        undo = _freeing(claim.name, tag=claim.record[:TAG])
        try:
            return await io.protect(self.records.apply(io, claim))
        except StoreError as error:
            self.records.owe(undo)  # the claim may have arrived, or may yet
            raise StoreError(
                f"{tool} was not run, because the idempotency store failed ({error})"
            ) from error
        except ConfigError:
            raise
        except BaseException as error:
            await self.records.deliver_after(error, io, lambda: undo)
            raise

    async def _attempt(self, io: Driver, claim: Claim, perform: Perform) -> Any:
        """Run the write whose key we have claimed, and record its outcome."""
        try:
            with self._renewing(claim):
                result = await perform()
        except BaseException as error:
            await self.records.deliver_after(error, io, partial(self._mark_failed, claim, error))
            raise
        if claim.returned:
            claim.outcome = self._outcome(claim, None)
            if not self._left_to_transaction(claim):
                await self.records.deliver(io, self._recording(claim, claim.outcome))
            return result
        # A plain function handed back a coroutine, so the attempt lasts until that has run.
        claim.attempt = replace(claim.attempt, deferred=True)
        await self.records.deliver(io, self._renewal(claim))
        rest = self._attempt(ASYNC, claim, lambda: claim.finish(result))
        return await rest if io.is_async else rest

    def _left_to_transaction(self, claim: Claim) -> bool:
        """Put off recording a success until its transaction ends. Return False if there is none.

        Until then it may be rolled back, so other callers see it as still running.
        """
        if not (claim.transaction and claim.outcome and claim.outcome.state == "returned"):
            return False
        renewal = self._renewing(claim)

        async def ending(io: Driver, error: BaseException | None) -> None:
            renewal.stop()
            if error is None:
                await self.records.deliver(io, self._recording(claim, claim.outcome))
            else:
                outcome = _raised(claim.attempt, f"{type(error).__name__} in its transaction")
                change = partial(self._recording, claim, outcome)
                await self.records.deliver_after(error, io, change)

        self._uncommitted[claim.tag] = claim
        renewal.start()
        if not (kept := claim.transaction.keep(ending)):
            renewal.stop()
        return kept

    def _renewing(self, claim: Claim) -> Renewal:
        """Return the renewal that keeps a claim alive while its write runs."""

        def renew(io: Driver) -> Flow[bytes]:
            return self.records.apply(io, self._renewal(claim))

        # A late renewal needs no undoing: the outcome has another tag.
        return self._renewer.renewing(renew, release=lambda io: io.sleep(0))

    def _renewal(self, claim: Claim) -> RecordChange:
        return self._mark_running(claim.name, [claim.tag], claim.tag, claim.attempt)

    def _mark_failed(self, claim: Claim, error: BaseException) -> RecordChange:
        """Return the change that records an attempt which ended in an exception."""
        if claim.returned and claim.transaction:  # cut short, so nobody will see it commit
            return self._recording(claim, _raised(claim.attempt, type(error).__name__))
        return self._recording(claim, self._outcome(claim, error))

    def _outcome(self, claim: Claim, error: BaseException | None) -> Attempt | None:
        """Return the attempt as it has ended, or None if its key is to be given back."""
        if not claim.started or claim.paused(error):
            return None
        if not claim.returned:
            return _raised(claim.attempt, type(error).__name__)
        if claim.is_unfinished:
            return replace(claim.attempt, note=_UNFINISHED)
        outcome = self._returned(claim.attempt, claim.result)
        if outcome.result is None:
            claim.event.not_stored = "result_unstorable"
            log.warning("a repeat of %s can't get its result: %s", claim.event.tool, outcome.note)
        return outcome

    def _recording(self, claim: Claim, outcome: Attempt | None) -> RecordChange:
        """Return the change that records an outcome, or with None gives the key back."""
        if outcome is None:
            return _freeing(claim.name, claim.tag)
        ttl = self._options.idempotency_ttl
        record = encode_attempt(new_tag(), replace(outcome, expires_at=self._clock() + ttl))
        # Absent too: the claim may have been lost, or freed while this process was stalled.
        return RecordChange(claim.name, accepted=[claim.tag, ABSENT], record=record, ttl=ttl)

    def _mark_running(
        self, name: str, accepted: list[bytes], tag: bytes, mine: Attempt
    ) -> RecordChange:
        """Return the change that claims a key, or renews the claim, for `lease` seconds."""
        now, lease = self._clock(), self._options.lease
        ttl = lease + self._options.idempotency_ttl
        running = replace(mine, alive_until=now + lease, expires_at=now + ttl)
        return RecordChange(name, accepted=accepted, record=encode_attempt(tag, running), ttl=ttl)

    def _returned(self, attempt: Attempt, result: Any) -> Attempt:
        """Return the attempt as a success, with its result or a note of why that can't be kept."""
        expires_at = self._clock() + self._options.idempotency_ttl
        attempt = replace(attempt, state="returned", expires_at=expires_at)
        try:
            # A repeat gets the first result even if a field has been given another type since.
            data = self._values.encode(result, self._options.max_entry_bytes, typed=False)
            return replace(attempt, result=data)
        except codec.Unstorable as error:
            return replace(attempt, note=str(error))

    def _is_running(self, attempt: Attempt) -> bool:
        return attempt.state == "running" and attempt.alive_until > self._clock()


def _freeing(name: str, tag: bytes) -> RecordChange:
    """Return the change that gives a key back, if the attempt with this tag still holds it."""
    return RecordChange(name, accepted=[tag], record=ABSENT, ttl=0)


def _raised(attempt: Attempt, what: str) -> Attempt:
    return replace(attempt, state="raised", note=what)


def _refusal(reason: IdempotencyReason, tool: str, why: str) -> IdempotencyError:
    error = IdempotencyError(f"{tool}: {why}")
    error.reason = reason
    return error


def _name(caller: Identity, tool: str, key: Any) -> str:
    """Return a key's name in the store. It leaves out the tool's version, to outlast a deploy."""
    parts = key if isinstance(key, tuple) else (key,)
    if not parts or any(
        isinstance(part, bool) or not isinstance(part, Name) or not str(part).strip()
        for part in parts
    ):
        expected = "non-empty text, a whole number, a UUID or a tuple of those"
        raise _refusal("idempotency_bad_key", tool, f"an idempotency key must be {expected}")
    try:
        return sha256(
            digests.part(caller.namespace, caller.tenant, tool, *map(str, parts))
        ).hexdigest()
    except codec.Unstorable as error:
        raise _refusal(
            "idempotency_bad_key", tool, f"this idempotency key can't be used: {error}"
        ) from None


def _new_attempt(call: WriteCall, values: codec.Codec) -> Attempt:
    """Return a call's record, with the hashes of caller and arguments that a repeat must match."""
    caller, tool = call.session.identity, call.tool
    try:
        arguments = values.encode(tool.keyed(call.arguments), _MAX_ARGUMENT_BYTES, canonical=True)
    except codec.Unstorable as error:
        why = f"a repeat can't be recognised, since an argument can't be keyed ({error})"
        raise _refusal(
            "idempotency_bad_key", tool.name, f"{why}; list it in ignore=[...]"
        ) from None
    _, vary = caller.scoped("public", tool.name)
    named, parents = tool.resources(caller, call.arguments)
    return Attempt(
        caller=sha256(vary + digests.part(caller.user)).digest(),
        arguments=sha256(arguments).digest(),
        owner=call.owner,
        tokens=tuple(read_tokens([*named, *parents], caller)),
    )


def _first_result(tool: str, earlier: Attempt, values: codec.Codec) -> Any:
    """Return the earlier attempt's result to a repeat, or raise the reason why there is none."""
    if earlier.state != "returned":
        what = f"raised {earlier.note}" if earlier.state == "raised" else earlier.note
        what = what or "never finished"
        why = f"an earlier attempt with this key {what}, so its outcome is unknown"
        raise _refusal("idempotency_unknown", tool, f"{why}; {_HOW_TO_RESOLVE}")
    done = "an earlier attempt with this key succeeded, but its result"
    if earlier.result is None and earlier.note == PURGED:
        raise _refusal("idempotency_result_lost", tool, f"{done} has been purged")
    if earlier.result is None:
        raise _refusal(
            "idempotency_result_lost", tool, f"{done} could not be stored: {earlier.note}"
        )
    try:
        return values.decode(earlier.result)
    except Exception as error:  # its class has changed since, or isn't loaded here
        raise _refusal("idempotency_result_lost", tool, f"{done} can't be rebuilt here") from error
