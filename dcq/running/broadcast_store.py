"""The scheduler's side of `broadcast`: it keeps a value until it forgets the task of that key."""

from dask.typing import Key
from distributed import Scheduler, SchedulerPlugin
from distributed.protocol import to_serialize


class BroadcastStore(SchedulerPlugin):
    name = "dcq-broadcast-store"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self.contents: dict[Key, object] = {}
        scheduler.handlers.update(dcq_put=self.put, dcq_get=self.get)

    def put(self, key: str, content: object) -> None:
        self.contents[key] = content

    def get(self, key: str) -> object:
        content = self.contents[key]
        return to_serialize(content) if isinstance(content, bytes) else content

    def transition(
        self, key: Key, start: str, finish: str, *args: object, **details: object
    ) -> None:
        if finish == "forgotten":
            self.contents.pop(key, None)
