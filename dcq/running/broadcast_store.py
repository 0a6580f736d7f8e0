"""The scheduler's side of `broadcast`: it keeps a value until it forgets the task of that key."""

from typing import Any

from distributed import SchedulerPlugin
from distributed.protocol import to_serialize


class BroadcastStore(SchedulerPlugin):
    name = "dcq-broadcast-store"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self.contents: dict[str, Any] = {}
        scheduler.handlers.update(dcq_put=self.put, dcq_get=self.get)

    def put(self, key: str, content: Any) -> None:
        self.contents[key] = content

    def get(self, key: str) -> Any:
        content = self.contents[key]
        return to_serialize(content) if isinstance(content, bytes) else content

    def transition(self, key: Any, start: str, finish: str, *args: Any, **details: Any) -> None:
        if finish == "forgotten":
            self.contents.pop(key, None)
