"""Redistributing rows from many parts to many others, without one task holding them all."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from dask.delayed import Delayed

from dcq.running.run import FIRST, Run

_BYTES_PER_GROUP, _BYTES_PER_BUNDLE = 128 << 20, 64 << 20


class Grouping(NamedTuple):
    """Each target is `join([pick(part, target=target) for part in parts])`."""

    n_targets: int
    pick: Callable[..., Any]
    join: Callable[[list], Any]
    priority: Callable[[int], int] = lambda target: 0


def regroup(
    run: Run, stage: str, parts: list[Any], total_bytes: int, into: Grouping
) -> list[Delayed]:
    n_targets, task = into.n_targets, partial(run.task, stage, pick=into.pick, join=into.join)
    groups = _in_runs(parts, len(parts) * _BYTES_PER_GROUP // max(1, total_bytes))
    if len(groups) == 1:
        return [task(_gather, parts, priority=FIRST, target=target) for target in range(n_targets)]
    joined = []
    # A task for every group and target would keep the scheduler busier than the workers.
    for targets in _in_runs(range(n_targets), n_targets * _BYTES_PER_BUNDLE // total_bytes):
        bundles = [
            # Finishing one group before the next lets it leave memory for good.
            task(_bundle, group, priority=FIRST + len(groups) - number, targets=targets)
            for number, group in enumerate(groups)
        ]
        for target in targets:
            priority = FIRST + into.priority(target) - 1
            joined.append(task(_gather, bundles, priority=priority, pick=_unbundle, target=target))
    return joined


def _in_runs(items: Any, size: int) -> list:
    size = max(1, size)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _gather(parts: list, pick: Callable[..., Any], join: Callable[[list], Any], target: int) -> Any:
    return join([pick(part, target=target) for part in parts])


def _bundle(parts: list, targets: range, **how: Any) -> dict[int, Any]:
    return {target: _gather(parts, target=target, **how) for target in targets}


def _unbundle(bundle: dict[int, Any], target: int) -> Any:
    return bundle[target]
