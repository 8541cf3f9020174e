"""A context variable that stays right in generators. It holds the session of a `with` block.

A plain `ContextVar` fails in a generator, because a generator has no context of its own. A session
that it opens leaks to the code that advances it (its *driver*), and is lost if each step runs in a
fresh context. Either way, one caller's tool call could run as another caller.

So a block that a generator opened is certain in only two places: while that generator is on the
stack, and in the tasks that it creates. Other code may or may not be inside it, such as the driver,
or a thread or greenlet. There the block is a *rival* of the one that the context names. Nothing
guesses between them: the variable's `settle` function picks the safe answer, or raises.
"""

import asyncio
import contextlib
import functools
import itertools
import logging
from collections.abc import Callable, Iterable
from contextvars import Context, ContextVar
from types import FrameType
from typing import Generic, ParamSpec, TypeVar

from semcache.support import forks, generators, task_factory
from semcache.support.origins import Origin

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

# Only its tokens are used. They tell a context from its copies.
_probe = ContextVar[None]("semcache.probe")


class Block(Generic[T]):
    """One entry into a `with` block.

    Attributes:
        value: What the block sets.
        within: The block of the generator that was running at the entry, if one was.
        plain: No generator holds it, so it applies in every context that has it.
        closed: The `with` statement has ended.
        origin: The thread and task that entered it.
        is_copy: It was made for a new task or a bound function, and not by a `with` statement.
        held_below: The open blocks that generators entered inside this one.
        generator: The frame of the generator that holds it.
        parent: For a generator's block, the block around it.
        inherited: For a generator's block, the context's value at the entry.
    """

    def __init__(self, value: T | None, within: "Block[T] | None") -> None:
        self.value = value
        self.within = within
        self.plain = True
        self.closed = False
        self.origin = Origin()
        self.is_copy = True
        self.held_below: set[Block[T]] = set()
        self.generator: FrameType | None = None
        self.parent: Block[T] | None = None
        self.inherited: T | None = None
        self._token = _probe.set(None)

    def is_within(self, other: "Block[T]") -> bool:
        """Return True if this block was entered by code that the other's generator called."""
        return self.within is not None and (self.within is other or self.within.is_within(other))

    def in_own_context(self) -> bool:
        """Return True in the very context that entered the block, and False in a copy of it."""
        try:
            _probe.reset(self._token)  # which any other context refuses
        except (ValueError, RuntimeError):
            return False
        self._token = _probe.set(None)
        return True


class BlockVar(Generic[T]):
    """A variable that `with` blocks set.

    `settle(value, rivals)` gives the result of `get` where the context's value is in doubt.
    """

    def __init__(self, settle: Callable[[T | None, list[Block[T]]], T | None]) -> None:
        self._settle = settle
        self.used = False
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """Start a forked child outside every block, as a pool's worker would never see one end."""
        self._blocks = ContextVar[tuple[Block[T], ...]]("semcache", default=())  # newest first
        self._generators: dict[FrameType, list[Block[T]]] = {}

    def get(self) -> T | None:
        """Return the value of the innermost block, or None outside any."""
        blocks = self._blocks.get()
        if not self._generators:
            if not blocks:
                return None
            if blocks[0].plain:
                return blocks[0].value
        block, rivals = self._innermost()
        value = block.value if block else None
        return self._settle(value, rivals) if rivals else value

    def holds(self, value: T) -> bool:
        """Return True if the context's newest block is a plain one with this very value."""
        blocks = self._blocks.get()
        return bool(blocks) and blocks[0].plain and blocks[0].value is value

    def enter(self, value: T, opener: FrameType | None) -> Block[T]:
        """Open a block for the code in the frame `opener`. With None, it is always plain."""
        self.used = True
        block = Block(value, self._running())
        block.is_copy = False
        if generator := generators.holder(opener):
            block.plain, block.generator = False, generator
            block.inherited = next((b.value for b in self._blocks.get() if b.plain), None)
            if parent := self._innermost()[0]:
                block.parent = parent
                parent.held_below.add(block)
            self._generators.setdefault(generator, []).append(block)
        if self._generators:
            task_factory.watch_tasks(self)
        self._blocks.set((block, *self._in_context()))
        return block

    def exit(self, entered: list[Block[T]]) -> T | None:
        """Close the caller's own block among those that one object has open, and remove it."""
        block = entered[0]
        if len(entered) > 1:  # several tasks or generators are inside the same object
            own = (self._innermost()[0], *self._blocks.get())
            block = next((each for each in own if each and each in entered), block)
        entered.remove(block)
        block.closed = True
        if block.parent:
            block.parent.held_below.discard(block)
        if block.generator and (held := self._generators.get(block.generator)):
            held.remove(block)
            if not held:
                del self._generators[block.generator]
        block.generator = block.parent = None
        # Tasks keep a block that has ended. One that ends elsewhere must not cling to its opener.
        block.plain = block.plain and block.in_own_context()
        self._blocks.set(tuple(each for each in self._blocks.get() if each is not block))
        return block.value

    def fix(self, context: Context) -> None:
        """Put the present value into another context as a plain block, unless it is in doubt."""
        block, rivals = self._innermost()
        if not rivals:
            value, within = block.value if block else None, self._running()
            context.run(lambda: self._blocks.set((Block(value, within),)))

    def carry(self, function: Callable[P, R]) -> Callable[P, R]:
        """Wrap a function so that it runs with the present value. Call it in a new context."""
        value = self.get()

        def carrying(*args: P.args, **kwargs: P.kwargs) -> R:
            self._blocks.set((Block(value, self._running()),))
            return function(*args, **kwargs)

        return carrying

    def _innermost(self) -> tuple[Block[T] | None, list[Block[T]]]:
        """Return the block that the present code is in, and any that it may be in instead."""
        blocks, running = self._in_context(), self._running()
        plain = next((block for block in blocks if block.plain), None)
        if running and not (plain and plain.is_within(running)):
            rivals = list(running.held_below)
            # A context with a new value is its driver's, or one that the generator itself runs.
            if plain and plain.value not in (None, running.inherited):
                rivals += [] if plain.in_own_context() else [plain]
            return running, rivals
        rivals = list(itertools.takewhile(lambda block: not block.plain, blocks))
        if plain:
            rivals += list(plain.held_below)  # a step in a fresh context has left no other trace
            # An older generator may be advanced inside this block, and start a thread there.
            in_task = asyncio._get_running_loop() and plain.origin.is_this_thread()
            if not (plain.within or in_task or plain.in_own_context()):
                rivals += [block for block in blocks if block.generator]
            if self._generators:
                rivals += self._advanced_in(plain)
        return plain, rivals

    def _advanced_in(self, plain: Block[T]) -> list[Block[T]]:
        """Return the blocks of generators that may have started this greenlet or thread."""
        origin = plain.origin
        held = self._held_by(origin.greenlet_frames())
        if not origin.is_this_thread():
            if not (plain.is_copy or plain.closed):
                held += self._held_by(origin.frames())
            for task in origin.child_tasks.running():
                held += self._held_by(origin.frames_of(task))
            # An older task may be a child too. Its own generators would show in our context.
            for task in task_factory.older_tasks.running():
                found = self._held_by(origin.frames_of(task))
                held += [block for block in found if block.origin.task is not task]
        return [block for block in held if not plain.is_within(block)]

    def _held_by(self, frames: Iterable[FrameType]) -> list[Block[T]]:
        """Return the innermost open block of each generator among these frames."""
        return [block for frame in frames for block in self._generators.get(frame, [])[-1:]]

    def _in_context(self) -> tuple[Block[T], ...]:
        """Return the context's blocks, after dropping those of its own that ended elsewhere."""
        blocks = self._blocks.get()
        if ended := [b for b in blocks if b.closed and not b.plain and b.in_own_context()]:
            self._blocks.set(blocks := tuple(block for block in blocks if block not in ended))
        return blocks

    def _running(self) -> Block[T] | None:
        """Return the block of the innermost generator that has called the present code."""
        frame = generators.running(self._generators) if self._generators else None
        return self._generators[frame][-1] if frame else None

    def before_task(self, context: Context) -> Callable[[], object]:
        """Give a new task its creator's value, and return a function that takes it back."""
        blocks, mine = context.get(self._blocks, ()), self._blocks.get()
        # A context with other blocks than the creator's was made for someone else.
        if blocks == mine and (self._running() or not all(block.plain for block in mine)):
            with contextlib.suppress(RuntimeError):  # a context that is in use can't be changed
                self.fix(context)
                return functools.partial(self._blocks.set, blocks)
        return lambda: None

    def after_task(self, context: Context, task: task_factory.Task) -> None:
        """Note a task as a child of its block, since it may advance a generator for that block."""
        if plain := next((block for block in context.get(self._blocks, ()) if block.plain), None):
            plain.origin.child_tasks.add(task)


def counts_as_inside(what: str) -> Callable[[T | None, list[Block[T]]], T | None]:
    """Make a `settle` that takes code in doubt to be inside, where that only costs hits."""

    @functools.cache
    def warn_once() -> None:
        logging.getLogger("semcache").warning(
            "a generator holds %s across a yield, so the code that drives it counts as inside, "
            "and loses hits. If it is a stream, run it as cache.stream(generator)",
            what,
        )

    def settle(value: T | None, rivals: list[Block[T]]) -> T | None:
        settled = next((block.value for block in rivals if not block.closed), value)
        if settled is not value:
            warn_once()
        return settled

    return settle
