"""Redistributing rows from many parts to many others, without one task holding them all."""

from collections.abc import Callable
from typing import Any

from dask.delayed import Delayed

from dcq.running.run import FIRST, Run

_BYTES_PER_GROUP, _BYTES_PER_BUNDLE = 128 << 20, 64 << 20


def regroup(
    run: Run, stage: str, parts: list[Any], total_bytes: int, n_targets: int,
    pick: Callable[..., Any], join: Callable[[list], Any],
    turn: Callable[[int], int] = lambda target: 0,
) -> list[Delayed]:  # fmt: skip
    """For each target, `join([pick(part, target=target) for part in parts])`.

    `turn` gives the priority of each target.
    """
    groups = _in_runs(parts, len(parts) * _BYTES_PER_GROUP // max(1, total_bytes))
    if len(groups) == 1:
        return [
            run.task(stage, _gather, parts, priority=FIRST, pick=pick, join=join, target=target)
            for target in range(n_targets)
        ]
    joined = []
    # A task for every group and target would keep the scheduler busier than the workers.
    for targets in _in_runs(range(n_targets), n_targets * _BYTES_PER_BUNDLE // total_bytes):
        bundles = [
            # Finishing one group before the next lets it leave memory for good.
            run.task(
                stage, _bundle, group, priority=FIRST + len(groups) - number, pick=pick, join=join,
                targets=targets,
            )
            for number, group in enumerate(groups)
        ]  # fmt: skip
        joined += [
            run.task(
                stage, _gather, bundles, priority=FIRST + turn(target) - 1, pick=_unbundle,
                join=join, target=target,
            )
            for target in targets
        ]  # fmt: skip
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
