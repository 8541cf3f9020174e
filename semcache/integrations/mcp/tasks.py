"""Following the task that a write returned in place of a result, on either protocol."""

import asyncio
from dataclasses import dataclass, field
from decimal import Decimal

from semcache.integrations.mcp.messages import Json, as_list, as_object

MAX_TASK_SECONDS = 3600.0  # for a task that states no lifetime and is never seen to end


def task_of(result: Json) -> Json | None:
    """The task in a `tools/call` result, if it is a handle."""
    task = result if result.get("resultType") == "task" and "taskId" in result else None
    task = task or as_object(result.get("task"))
    return task if isinstance(task.get("taskId"), str) else None


@dataclass
class _Followed:
    began: float
    deadline: asyncio.Timeout
    status: asyncio.Future[str] = field(default_factory=asyncio.Future)  # its last


class Tasks:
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
        """Take in a task's status and lifetime, or a list of them."""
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
    """A lifetime counts from the task's start, and any report may change it."""
    lifetime = task.get("ttlMs", task.get("ttl"))
    if isinstance(lifetime, int | float | Decimal) and 0 < lifetime < 2**53:
        return began + float(lifetime) / 1000
    return asyncio.get_running_loop().time() + MAX_TASK_SECONDS
