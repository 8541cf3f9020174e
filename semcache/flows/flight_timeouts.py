"""How long to wait for a flight's leader before taking it to have hung.

An agent that gives up on a slow tool calls it again. That retry must not just wait for the first
call, so the timeout follows the time that the tool usually takes.
"""

from semcache.options import Options

LEAST_SECONDS = 1.0  # the shortest timeout, however fast the tool
TIMES_SLOWEST = 4  # how much slower than its recent runs a tool may be
FORGETTING = 0.9  # the share of a slow run's time that still counts after the next run

# Until a tool has answered once, nothing says how long it takes.
FIRST_SECONDS = 2.0
# Calls that come this soon after the first are no retries of it, so they can wait for longer.
BURST_SECONDS = 0.25
BURST_WAIT_SECONDS = 10.0


class FlightTimeouts:
    """Learns how long each tool takes. A `flight_timeout` of the user's own is used instead."""

    def __init__(self, options: Options) -> None:
        self._limit = options.flight_timeout
        self._is_fixed = "flight_timeout" in options.model_fields_set
        self._slowest: dict[str, float] = {}  # the seconds of each tool's slowest recent run

    def learn(self, tool: str, seconds: float) -> None:
        """Note how long a successful run took."""
        self._slowest[tool] = max(seconds, FORGETTING * self._slowest.get(tool, 0.0))

    def for_leader(self, tool: str) -> float:
        """Return the seconds after which a run of this tool is taken to have hung."""
        if self._is_fixed:
            return self._limit
        if tool not in self._slowest:
            return FIRST_SECONDS
        return min(max(LEAST_SECONDS, TIMES_SLOWEST * self._slowest[tool]), self._limit)

    def for_follower(self, tool: str, age: float, allowed: float) -> float:
        """Return how long to wait for a flight that is `age` seconds into its `allowed` time."""
        if age < BURST_SECONDS and not self._is_fixed and tool not in self._slowest:
            allowed = max(allowed, BURST_WAIT_SECONDS)
        return max(allowed - age, 0.0)
