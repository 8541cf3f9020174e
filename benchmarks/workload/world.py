"""The workload's simulated tools, and the state that they read and write."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

USERS = 10_000
# A source that changes by itself does so once in this many of its lifetimes.
LIFETIMES_PER_CHANGE = 10


class Spec(NamedTuple):
    """Describes one simulated tool."""

    share: float  # of reads, or of writes
    keys: int  # how many distinct things it can be asked about
    latency: tuple[float, float]  # the least and the most, in seconds
    cost: tuple[float, float]  # the same, in US dollars
    paths: tuple[str, ...] = ()  # what it reads or writes
    ttl: float = 0
    drifts: bool = False  # its source changes by itself


_LOOKUP, _DATABASE, _FILE = (0.1, 1.5), (0.05, 0.2), (0.02, 0.05)
_QUERY = (0.0003, 0.001)

READS = {
    "weather": Spec(0.40 / 3, 500, _LOOKUP, (0.001, 0.001), (), 1800, True),
    "location": Spec(0.40 / 3, USERS, _LOOKUP, (0.0005, 0.0005), ("locations/{key}",), 600),
    "exchange_rate": Spec(0.40 / 3, 200, _LOOKUP, (0.001, 0.001), (), 300, True),
    "user": Spec(0.09, USERS, _DATABASE, _QUERY, ("profiles/{key}", "orders/{key}"), 300),
    "search": Spec(0.09, 5000, _DATABASE, _QUERY, ("products",), 300),
    "report": Spec(0.09, 100, _DATABASE, _QUERY, ("orders",), 300),
    "compute": Spec(0.15, 1000, (0.05, 0.3), (0.0002, 0.0002), (), 3600),
    "file": Spec(0.10, 2000, _FILE, (0.0001, 0.0001), ("files/{key}",), 600),
    "external": Spec(0.08, 5000, (0.05, 2.0), (0.001, 0.005), (), 300, True),
}
WRITES = {
    "move": Spec(0.40, USERS, _LOOKUP, (0.0005, 0.0005), ("locations/{key}",)),
    "save_file": Spec(0.25, 2000, _FILE, (0.0001, 0.0001), ("files/{key}",)),
    "edit_profile": Spec(0.30, USERS, _DATABASE, _QUERY, ("profiles/{key}",)),
    "order": Spec(0.05, USERS, _DATABASE, _QUERY, ("orders/{key}",)),
}
TOOLS = READS | WRITES
# The tools whose key is the calling user.
ABOUT_THE_CALLER = {"location", "user", "move", "edit_profile", "order"}


class Step(NamedTuple):
    """One call. A cache sees only `tool` and `arguments`."""

    tool: str
    arguments: dict[str, Any]
    subject: int  # what is asked about, however it is worded
    latency: float
    cost: float


class World:
    """Holds one tenant's true state, and answers calls from it.

    Every answer is `[tenant, subject, value]`, so that an answer to another question can be told.
    """

    def __init__(self, tenant: str) -> None:
        self._tenant = tenant
        self._locations: dict[int, int] = {}
        self._profiles: dict[int, int] = {}
        self._files: dict[int, int] = {}
        self._orders: list[int] = []  # amounts, oldest first
        self._spent: dict[int, int] = {}

    def run(self, step: Step, now: float) -> list[Any]:
        key, spec = step.subject, TOOLS[step.tool]
        if spec.drifts:
            phase = zlib.crc32(f"{self._tenant} {step.tool} {key}".encode()) / 2**32
            value: Any = int(now / (spec.ttl * LIFETIMES_PER_CHANGE) + phase)
        elif step.tool in WRITES:
            value = self._write(step.tool, key, step.arguments["value"])
        else:
            value = _READERS[step.tool](self, key)
        return [self._tenant, key, value]

    def _write(self, tool: str, key: int, value: int) -> int:
        if tool == "order":
            self._orders.append(value)
            self._spent[key] = self._spent.get(key, 0) + value
        else:
            tables = {"move": self._locations, "edit_profile": self._profiles}
            tables.get(tool, self._files)[key] = value
        return value


_READERS: dict[str, Callable[[World, int], Any]] = {
    "location": lambda world, user: world._locations.get(user),
    "user": lambda world, user: [world._profiles.get(user), world._spent.get(user, 0)],
    "search": lambda world, term: [f"item-{term}-{rank}" for rank in range(3)],
    "report": lambda world, span: sum(world._orders[-span - 1 :]),  # of the latest orders
    "compute": lambda world, number: pow(number, 65_537, 1_000_003),
    "file": lambda world, path: world._files.get(path),
}
