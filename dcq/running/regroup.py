"""Redistributing rows from many parts to many others, without one task holding them all."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from dask.delayed import Delayed

from dcq.running.run import FIRST, Run

_BYTES_PER_GROUP, _BYTES_PER_BUNDLE = 128 << 20, 64 << 20


class Grouping(NamedTuple):
    """Each target is `join([pick(part, target=target) for part in parts])`."""

    n_targets: int
    pick: Callable[..., object]
    join: Callable[[list], object]
    priority: Callable[[int], int] = lambda target: 0


def regroup(
    run: Run, stage: str, parts: list[Delayed], total_bytes: int, into: Grouping
) -> list[Delayed]:
    """Return a task for each target of `into`, which gathers its rows from all the parts."""
    n_targets, task = into.n_targets, partial(run.task, stage, pick=into.pick, join=into.join)
    groups = _slices(parts, len(parts) * _BYTES_PER_GROUP // max(1, total_bytes))
    if len(groups) == 1:
        return [task(_gather, parts, priority=FIRST, target=target) for target in range(n_targets)]
    joined = []
    # A task for every group and target would keep the scheduler busier than the workers.
    for targets in _slices(range(n_targets), n_targets * _BYTES_PER_BUNDLE // total_bytes):
        bundles = [
            # Finishing one group before the next lets it leave memory for good.
            task(_bundle, group, priority=FIRST + len(groups) - number, targets=targets)
            for number, group in enumerate(groups)
        ]
        for target in targets:
            priority = FIRST + into.priority(target) - 1
            joined.append(task(_gather, bundles, priority=priority, pick=_unbundle, target=target))
    return joined


def _slices[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    size = max(1, size)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _gather[T](parts: list, pick: Callable[..., T], join: Callable[[list[T]], T], target: int) -> T:
    return join([pick(part, target=target) for part in parts])


def _bundle(parts: list, targets: range, **how: Any) -> dict[int, object]:
    return {target: _gather(parts, target=target, **how) for target in targets}


def _unbundle[T](bundle: dict[int, T], target: int) -> T:
    return bundle[target]
