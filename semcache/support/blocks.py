"""A value, such as the session, that holds inside a `with` block and the tasks that it starts.

A context variable does this, except in a generator. That has no context of its own, so what it
sets leaks to the code that drives it, and is lost if each step gets a fresh context. A generator's
block is therefore certain only while the generator is on the stack, and in the tasks that it
creates. Other code that it may reach is in doubt: the driver, a thread, a greenlet. Nothing here
guesses which of them it is. The variable's owner settles the doubt on the safe side.
"""

import asyncio
import contextlib
import functools
import itertools
import logging
import weakref
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from types import FrameType
from typing import Any, Generic, ParamSpec, TypeVar

from semcache.support import forks, generators
from semcache.support.origins import Origin

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_probe = ContextVar[None]("semcache.probe")
_held_by_generators: "weakref.WeakSet[BlockVar[Any]]" = weakref.WeakSet()


class Block(Generic[T]):
    """One entry into a `with` block."""

    def __init__(self, value: T | None, within: "Block[T] | None") -> None:
        self.value = value
        self.within = within  # the block of the generator that was running at the entry
        self.plain = True  # it applies in every context that holds it, as a context variable does
        self.closed = False
        self.origin = Origin()
        self.is_copy = True  # made for a task or a bound function, and not entered at its origin
        self.held_below: set[Block[T]] = set()  # generators' open blocks, entered inside this one
        # For a generator's block: its frame, the block around it, and the context's value then.
        self.generator: FrameType | None = None
        self.parent: Block[T] | None = None
        self.inherited: T | None = None
        self._token = _probe.set(None)

    def is_within(self, other: "Block[T]") -> bool:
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
    """`settle(value, rivals)` decides for code that may be in any of the rival blocks instead."""

    def __init__(self, settle: Callable[[T | None, list[Block[T]]], T | None]) -> None:
        self._settle = settle
        self.used = False
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """A child starts outside every block: a pool's worker would never see one end."""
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
        """Open a block for the frame that asks. With None, it is plain even in a generator."""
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
            _held_by_generators.add(self)
            _TaskFactory.install()
        self._blocks.set((block, *self._in_context()))
        return block

    def exit(self, entered: list[Block[T]]) -> T | None:
        """Leave the caller's own among the open blocks of one object, and take it off the list."""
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
        """Give a copy of the context the present value for certain, unless that is in doubt."""
        block, rivals = self._innermost()
        if not rivals:
            value, within = block.value if block else None, self._running()
            context.run(lambda: self._blocks.set((Block(value, within),)))

    def carry(self, function: Callable[P, R]) -> Callable[P, R]:
        """Return the function with the present value. Each call needs a context of its own."""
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
        frames = list(plain.origin.greenlet_frames())
        if not (plain.is_copy or plain.closed or plain.origin.is_this_thread()):
            frames += plain.origin.frames()
        held = [block for frame in frames for block in self._generators.get(frame, [])[-1:]]
        return [block for block in held if not plain.is_within(block)]

    def _in_context(self) -> tuple[Block[T], ...]:
        """Return the context's blocks, after dropping those of its own that ended elsewhere."""
        blocks = self._blocks.get()
        if ended := [b for b in blocks if b.closed and not b.plain and b.in_own_context()]:
            self._blocks.set(blocks := tuple(block for block in blocks if block not in ended))
        return blocks

    def _running(self) -> Block[T] | None:
        frame = generators.running(self._generators) if self._generators else None
        return self._generators[frame][-1] if frame else None

    def _hand_on(self, context: Context) -> Callable[[], object]:
        """Give a new task its creator's value, and return a function that takes it back."""
        blocks, mine = context.get(self._blocks, ()), self._blocks.get()
        # A context with other blocks than the creator's was made for someone else.
        if blocks == mine and (self._running() or not all(block.plain for block in mine)):
            with contextlib.suppress(RuntimeError):  # a context that is in use can't be changed
                self.fix(context)
                return functools.partial(self._blocks.set, blocks)
        return lambda: None


def counts_as_inside(what: str) -> Callable[[T | None, list[Block[T]]], T | None]:
    """Make a `settle` for a block that is safe to be in by mistake, as that only costs hits."""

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


class _TaskFactory:
    """Stands before a loop's own factory, as the only place where a task's creator is seen."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    @classmethod
    def install(cls) -> None:
        loop = asyncio._get_running_loop()
        if loop and not isinstance(factory := loop.get_task_factory(), cls):
            loop.set_task_factory(cls(factory))

    def __call__(self, loop: asyncio.AbstractEventLoop, flow: Any, **options: Any) -> Any:
        given = options.pop("context", None)
        context = copy_context() if given is None else given
        undo = [variable._hand_on(context) for variable in list(_held_by_generators)]
        if self._inner is None:
            task = asyncio.Task(flow, loop=loop, context=context, **options)
        elif given is None:  # older factories take no context
            task = context.run(self._inner, loop, flow, **options)
        else:
            task = self._inner(loop, flow, context=context, **options)
        if given is not None:  # its owner may use it again
            task.add_done_callback(lambda _: [each() for each in undo], context=given)
        return task

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)  # anyio recognises the eager factory by its attributes
