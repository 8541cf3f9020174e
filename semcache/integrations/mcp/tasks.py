"""Following the task that a write returned in place of a result, so that its lease lasts.

The proxy doesn't poll. It learns a task's status from the messages that pass through it.
"""

import asyncio
from dataclasses import dataclass, field
from decimal import Decimal

from semcache.integrations.mcp.messages import Json, as_list, as_object

MAX_TASK_SECONDS = 3600.0  # for a task that states no lifetime and is never seen to end


def task_of(result: Json) -> Json | None:
    """Return the task in a `tools/call` result on either protocol, or None if it has none."""
    task = result if result.get("resultType") == "task" and "taskId" in result else None
    task = task or as_object(result.get("task"))
    return task if isinstance(task.get("taskId"), str) else None


@dataclass
class _Followed:
    """One write that is waiting for its task to end."""

    began: float
    deadline: asyncio.Timeout
    status: asyncio.Future[str] = field(default_factory=asyncio.Future)  # its final one


class Tasks:
    """The tasks that writes are waiting for."""

    def __init__(self) -> None:
        self._followed: dict[str, list[_Followed]] = {}

    async def wait(self, task: Json) -> None:
        """Return when the task has ended. Raises `TimeoutError` if its work may still go on."""
        async with asyncio.timeout(MAX_TASK_SECONDS) as deadline:
            mine = _Followed(asyncio.get_running_loop().time(), deadline)
            followers = self._followed.setdefault(task["taskId"], [])
            followers.append(mine)
            try:
                self.see(task)
                if await mine.status == "cancelled":
                    raise TimeoutError
            finally:
                followers.remove(mine)
                if not followers:
                    del self._followed[task["taskId"]]

    def see(self, report: Json) -> None:
        """Take in a report of one task's status and lifetime, or of a list of tasks."""
        for task in map(as_object, [report, *as_list(report.get("tasks"))]):
            id, status = task.get("taskId"), task.get("status")
            for followed in self._followed.get(id, ()) if isinstance(id, str) else ():
                if followed.status.done() or followed.deadline.expired():
                    continue
                if status in ("completed", "failed", "cancelled"):
                    followed.status.set_result(status)
                elif task.keys() & {"ttlMs", "ttl"}:
                    followed.deadline.reschedule(_end(task, followed.began))


def _end(task: Json, began: float) -> float:
    """Return when a task expires, on the loop's clock. A lifetime counts from its start."""
    lifetime = task.get("ttlMs", task.get("ttl"))
    if isinstance(lifetime, int | float | Decimal) and 0 < lifetime < 2**53:
        return began + float(lifetime) / 1000
    return asyncio.get_running_loop().time() + MAX_TASK_SECONDS
