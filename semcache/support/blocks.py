"""A value that holds for the length of a `with` block, even one inside a generator.

A context variable won't do alone. A generator has no context of its own, so what it sets leaks to
whoever drives it, and is lost if each step runs in a fresh context, as under Starlette. So a block
in a generator is tied to the generator's frame, and applies while that frame is on the stack.
A task takes the value along when it is created. A thread can't be seen starting, and may belong to
the generator or to its driver: then `settle` decides.
"""

import asyncio
import contextlib
import dis
import functools
import inspect
import itertools
import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from types import FrameType
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_ENTERING = {"__enter__", "__aenter__"}
# These run a generator up to its `yield` in order to lend out what it has set up.
_LENDERS = {
    *("contextlib", "_pytest", "pytest_asyncio", "anyio.pytest_plugin", "behave"),
    *("litestar.di", "litestar._kwargs", "dishka", "dependency_injector", "fast_depends"),
}
_LOOP_STEP, _NEW_LOOP = asyncio.Handle._run.__code__, asyncio.run.__code__

_order = itertools.count()
_in_generators: "weakref.WeakSet[BlockVar[Any]]" = weakref.WeakSet()


class Block(Generic[T]):
    __slots__ = ("generator", "order", "place", "plain", "value", "void", "within")

    def __init__(self, value: T, generator: FrameType | None, within: "Block[T] | None") -> None:
        self.value = value
        self.generator = generator  # until the block exits
        self.within = within  # the generator's block that applied when this one was entered
        self.plain = generator is None  # it applies in every context that holds it
        self.void = False  # it exited where it couldn't be taken out of its own context
        self.place, self.order = _place(), next(_order)

    @property
    def running(self) -> bool:
        """Whether its generator is in the middle of a step, rather than waiting at a `yield`."""
        if (frame := self.generator) is None:
            return False
        if frame.f_back is not None:
            return True
        code = frame.f_code.co_code
        at = frame.f_lasti + 2 * (code[frame.f_lasti] != dis.opmap["RESUME"])
        return code[at] == dis.opmap["RESUME"] and code[at + 1] & 3 == 3  # after an `await`


class BlockVar(Generic[T]):
    """`settle(value, blocks)` chooses between a value and generators' blocks that may apply."""

    def __init__(self, default: T, settle: Callable[[T, list[Block[T]]], T]) -> None:
        self.default, self._settle = default, settle
        self.used = False
        self._blocks = ContextVar[tuple[Block[T], ...]]("semcache", default=())  # newest first
        self._generators: dict[FrameType, list[Block[T]]] = {}

    def get(self) -> T:
        blocks = self._blocks.get()
        if not self._generators:
            if not blocks:
                return self.default
            if blocks[0].plain:
                return blocks[0].value
        inner, beyond_loop = self._on_stack()
        if inner and not beyond_loop:
            return next((b for b in blocks if b.plain and b.within is inner), inner).value
        newest = next((block for block in blocks if block.plain), None)
        thread, task = _place()
        doubtful = [
            block
            for block in itertools.takewhile(lambda block: not block.plain, blocks)
            # Where the generator is driven, its absence from the stack is proof.
            if not block.void and block.place not in ((thread, task), (thread, None))
        ]
        if inner and not (newest and newest.order > inner.order):
            doubtful.append(inner)
        value = newest.value if newest else self.default
        return self._settle(value, doubtful) if doubtful else value

    def enter(self, value: T) -> Block[T]:
        """To be called from `__enter__`, or from a generator under `contextmanager`."""
        self.used = True
        generator = _generator_entering(sys._getframe(1))
        block = self._push(value, generator)
        if generator:
            self._generators.setdefault(generator, []).append(block)
            _in_generators.add(self)
            _watch_tasks()
        return block

    def exit(self, entered: list[Block[T]]) -> T:
        """Exit the caller's own among the open blocks of one object, and take it off the list."""
        blocks, block = self._blocks.get(), entered[0]
        if len(entered) > 1:
            here = [self._on_stack()[0], *(each for each in blocks if each.plain)]
            mine = [each for each in here if each and each in entered]
            block = max(mine, key=lambda each: each.order, default=block)
        entered.remove(block)
        if generator := block.generator:
            block.generator = None
            self._generators[generator].remove(block)
            if not self._generators[generator]:
                del self._generators[generator]
        if block not in blocks or block.place != _place():
            block.void, block.plain = True, False
        else:
            self._blocks.set(tuple(each for each in blocks if each is not block))
        return block.value

    def fix(self, context: Context) -> None:
        """Give a copy of the context the present value, wherever it may run."""
        context.run(self._blocks.set, (Block(self.get(), None, None),))

    def carry(self, function: Callable[P, R]) -> Callable[P, R]:
        """The function, with the present value even inside another generator's block.

        Each call needs a context of its own.
        """
        value = self.get()

        def carrying(*args: P.args, **kwargs: P.kwargs) -> R:
            self._push(value, None)
            return function(*args, **kwargs)

        return carrying

    def _push(self, value: T, generator: FrameType | None) -> Block[T]:
        block = Block(value, generator, self._on_stack()[0])
        self._blocks.set((block, *(each for each in self._blocks.get() if not each.void)))
        return block

    def _on_stack(self) -> tuple[Block[T] | None, bool]:
        """The innermost generator's block, and whether it runs a loop that others may share."""
        frame: FrameType | None = sys._getframe(1) if self._generators else None
        task_root, beyond_loop = frame and _task_root(), False
        while frame:
            if blocks := self._generators.get(frame):
                return blocks[-1], beyond_loop
            if frame is task_root or frame.f_code is _LOOP_STEP:
                beyond_loop = True
            elif frame.f_code is _NEW_LOOP:
                beyond_loop = False
            frame = frame.f_back
        return None, False

    def _fix_task(self, context: Context, copied: bool) -> None:
        """Give a new task's context the value that its creator has."""
        blocks = self._blocks.get()
        if self._on_stack()[0] or (copied and blocks and not blocks[0].plain):
            # A creator in doubt passes that on, and a context that is in use can't be changed.
            with contextlib.suppress(RuntimeError):
                self.fix(context)


def _task() -> asyncio.Task[Any] | None:
    loop = asyncio._get_running_loop()
    return asyncio.current_task(loop) if loop else None


def _place() -> tuple[int, int | None]:
    task = _task()
    return threading.get_ident(), id(task) if task else None


def _task_root() -> FrameType | None:
    task = _task()
    return getattr(task.get_coro(), "cr_frame", None) if task else None


def _generator_entering(start: FrameType) -> FrameType | None:
    """The generator in which a block that is being entered may stay open across a `yield`."""
    frame: FrameType | None = start
    by_hand = False
    while frame:
        if frame.f_code.co_flags & _GENERATOR:
            if not _lends(frame):
                return frame
        elif frame.f_code.co_name not in _ENTERING:
            # Unlike a `with` statement, code that names the method may leave the block open.
            by_hand = by_hand or not _ENTERING.isdisjoint(frame.f_code.co_names)
            if not by_hand or frame is _task_root() or frame.f_code is _LOOP_STEP:
                return None
        frame = frame.f_back
    return None


def is_stranded() -> bool:
    """Whether a block is being entered by a pool thread that returns as soon as it has.

    FastAPI runs a sync dependency so, and the request never sees that thread's context.
    """
    frame, entering = sys._getframe(1), False
    while frame.f_back and (
        frame.f_code.co_name in _ENTERING or frame.f_code.co_flags & _GENERATOR
    ):
        frame, entering = frame.f_back, frame.f_code.co_name in _ENTERING
    return entering and frame.f_globals.get("__name__", "").startswith("anyio._backends")


def _lends(generator: FrameType) -> bool:
    if (driver := generator.f_back) is None:
        return False
    code = driver.f_code
    if code.co_flags & inspect.CO_GENERATOR:  # as its driver does, under `yield from`
        operations = code.co_code[max(driver.f_lasti - 2, 0) : driver.f_lasti + 1 : 2]
        return dis.opmap["SEND"] in operations and _lends(driver)
    return code.co_name in _ENTERING or _is_lender(driver.f_globals.get("__name__", ""))


@functools.lru_cache
def _is_lender(module: str) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for name in _LENDERS)


class _TaskFactory:
    """Stands before a loop's own factory, as the only place where a task's creator is seen."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, flow: Any, **options: Any) -> Any:
        given = options.pop("context", None)
        context = copy_context() if given is None else given
        for variable in list(_in_generators):
            variable._fix_task(context, copied=given is None)
        if self._inner is None:
            return asyncio.Task(flow, loop=loop, context=context, **options)
        if given is None:  # older factories take no context
            return context.run(self._inner, loop, flow, **options)
        return self._inner(loop, flow, context=context, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)  # anyio recognises the eager factory by its attributes


def _watch_tasks() -> None:
    loop = asyncio._get_running_loop()
    if loop and not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))
