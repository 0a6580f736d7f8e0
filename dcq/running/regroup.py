"""Redistributing rows from many parts to many others, without one task holding them all."""

from collections.abc import Callable
from typing import Any

from dask.delayed import Delayed

from dcq.running.run import FIRST, Run

_BYTES_PER_TASK = 128 << 20


def regroup(
    run: Run, stage: str, parts: list[Any], total_bytes: int, n_targets: int,
    pick: Callable[..., Any], join: Callable[[list], Any],
    turn: Callable[[int], int] = lambda target: 0,
) -> list[Delayed]:  # fmt: skip
    """For each target, `join([pick(part, target=target) for part in parts])`.

    `turn` gives the priority of each target.
    """
    step = max(1, len(parts) * _BYTES_PER_TASK // max(1, total_bytes))
    groups = [parts[start : start + step] for start in range(0, len(parts), step)]
    # Finishing one group before the next lets it leave memory for good.
    priorities = [FIRST + len(groups) - 1 - number for number in range(len(groups))]
    pieces = [
        [
            run.task(stage, _gather, group, priority=priority, pick=pick, join=join, target=target)
            for group, priority in zip(groups, priorities, strict=True)
        ]
        for target in range(n_targets)
    ]
    if len(groups) == 1:
        return [only for (only,) in pieces]
    return [
        run.task(stage, join, own, priority=FIRST + turn(target) - 1)
        for target, own in enumerate(pieces)
    ]


def _gather(parts: list, pick: Callable[..., Any], join: Callable[[list], Any], target: int) -> Any:
    return join([pick(part, target=target) for part in parts])
