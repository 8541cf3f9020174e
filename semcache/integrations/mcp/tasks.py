"""Following the task that a write returned in place of a result, on either protocol."""

import asyncio
from decimal import Decimal

from semcache.integrations.mcp.messages import Json, as_list, as_object

MAX_TASK_SECONDS = 3600.0  # for a task that states no lifetime and is never seen to end


def task_of(result: Json) -> Json | None:
    """The task in a `tools/call` result, if it is a handle."""
    task = result if result.get("resultType") == "task" and "taskId" in result else None
    task = task or as_object(result.get("task"))
    return task if isinstance(task.get("taskId"), str) else None


class Tasks:
    def __init__(self) -> None:
        self._endings: dict[str, asyncio.Future[str]] = {}

    async def wait(self, task: Json) -> None:
        """Return when the task has ended. Raises `TimeoutError` if its work may still go on."""
        id, lifetime = task["taskId"], task.get("ttlMs", task.get("ttl"))
        seconds = MAX_TASK_SECONDS
        if isinstance(lifetime, int | float | Decimal) and 0 < lifetime < 2**53:
            seconds = float(lifetime) / 1000
        ending = self._endings.setdefault(id, asyncio.get_running_loop().create_future())
        self.see(task)
        try:
            if await asyncio.wait_for(asyncio.shield(ending), seconds) == "cancelled":
                raise TimeoutError
        finally:
            self._endings.pop(id, None)

    def see(self, report: Json) -> None:
        """Take in a task's status, or a list of them."""
        for task in map(as_object, [report, *as_list(report.get("tasks"))]):
            id, status = task.get("taskId"), task.get("status")
            ending = self._endings.get(id) if isinstance(id, str) else None
            if ending and not ending.done() and status in ("completed", "failed", "cancelled"):
                ending.set_result(status)
