"""The scheduler's side of `sharing`: it keeps what a client hands it until that client leaves."""

from typing import Any

from distributed import SchedulerPlugin
from distributed.protocol import to_serialize


class Shelf(SchedulerPlugin):
    name = "dcq-shelf"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self._contents: dict[str, dict[str, bytes]] = {}
        scheduler.handlers.update(dcq_put=self.put, dcq_get=self.get, dcq_drop=self.drop)

    def put(self, owner: str, key: str, content: bytes) -> None:
        self._contents.setdefault(owner, {})[key] = content

    def get(self, owner: str, key: str) -> Any:
        return to_serialize(self._contents[owner][key])

    def drop(self, owner: str, keys: list[str]) -> None:
        for key in keys:
            self._contents.get(owner, {}).pop(key, None)

    def remove_client(self, scheduler: Any, client: str) -> None:
        self._contents.pop(client, None)
