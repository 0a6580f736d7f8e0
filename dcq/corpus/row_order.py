"""Making Dask give a frame's rows in one order, in every graph that is built from the frame.

An array made from a column holds its own copy of the frame's shuffles and sorts. Dask's disk
shuffle writes rows as its tasks happen to finish, and its sorts leave ties in an order that depends
on the partitions, so that two copies disagree. All use of Dask's internals is in this module.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise, product
from typing import Any

import dask
import pandas as pd
from dask._expr import _ExprSequence
from dask._task_spec import Task, TaskRef, _execute_subgraph
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.typing import Key

from dcq.support.errors import DCQError
from dcq.text.inputs import is_dask_frame

ADVICE = (
    "persist the frame first, as in `frame = frame.persist()`, and take the texts, labels and "
    "weights from that"
)
# Tasks are known by the names of their functions.
_DISK, _CUT_TO_SORT = "DiskShuffle._shuffle_group", "set_partitions_pre"
_OWN_SORT = "a sort_function of the user's"
_SORTS = {"sort_index", "sort_values", _OWN_SORT}
_P2P = {"shuffle_unpack", "merge_unpack"}
_TASK_SHUFFLE = "shuffle by tasks"
_SHUFFLED = {"collect", _TASK_SHUFFLE, *_P2P}
_CUT_DEPENDENT = {"merge_chunk", "_merge_chunk_wrapper", "sample", *_SHUFFLED}


@dataclass(frozen=True)
class RowPlan:
    """The tasks that give a collection's partitions, and what they do to the order of its rows."""

    graph: dict
    keys: list
    functions: dict[Any, set[str]]  # The names of the functions that each task calls, by its key.

    @classmethod
    def of(cls, graph: Mapping, keys: list) -> RowPlan:
        graph = dict(graph)
        functions = {key: set(_functions(task)) for key, task in graph.items()}
        for key, names in functions.items():
            if _layer(key).startswith(("taskshuffle-", "simpleshuffle-")):
                names.add(_TASK_SHUFFLE)
        return cls(graph, list(flatten(keys)), functions)

    @property
    def needs_cluster(self) -> bool:
        return any(names & _P2P for names in self.functions.values())

    @property
    def is_computed(self) -> bool:
        return not any(self.functions.values())

    @property
    def sorts(self) -> bool:
        return any(step in _SORTS for _, step in self._steps)

    @property
    def sorts_its_own_way(self) -> bool:
        return any(step == _OWN_SORT for _, step in self._steps)

    @cached_property
    def reorderings(self) -> frozenset[tuple[str, Any]]:
        """Each step whose order of rows depends on how many tasks it has, with that number.

        The shuffle that serves a sort is not one: a stable sort has only one result. But the
        values that a sort cuts at are listed, if such a step works on its partitions.
        """
        cuts = {key for key, names in self.functions.items() if _CUT_TO_SORT in names}
        sorting = {key for key in self._until_shuffled(cuts) if self.functions[key] & _SHUFFLED}
        harmless = set(map(_layer, sorting)) | self._lookups()
        steps = {
            (layer, step): n_tasks
            for (layer, step), n_tasks in self._steps.items()
            if step in _CUT_DEPENDENT and (layer not in harmless or step == "sample")
        }
        found: set[tuple[str, Any]] = {(step, n_tasks) for (_, step), n_tasks in steps.items()}
        later = self._until_shuffled({key for end in sorting for key in self._links[1][end]})
        after_sort = set(map(_layer, later))
        if any(layer in after_sort and step not in _SHUFFLED for layer, step in steps):
            calls = (call for key in cuts for call in _calls(self.graph[key], _CUT_TO_SORT))
            found |= {(_CUT_TO_SORT, dask.base.tokenize(call.args[1:])) for call in calls}
        return frozenset(found)

    @property
    def is_repeatable(self) -> bool:
        """Whether Dask, left to itself, orders the rows as `partitions` does, ties aside."""
        return all(step != "collect" for step, _ in self.reorderings)

    def partitions(self, ties: bool = True) -> list[Delayed]:
        """Return the partitions, with shuffles and sorts rewritten to keep rows in order.

        If `ties` is False, sorting rows with equal keys is an error.
        """
        graph, writers = dict(self.graph), defaultdict(list)
        for key, names in self.functions.items():
            if names & _SORTS:
                graph[key] = _with_stable_sorts(graph[key], ties)
            if "maybe_buffered_partd" in names:
                graph[key] = _unbuffered(graph[key])
            if _DISK in names:
                writers[key[0]].append(key)
        for keys in map(sorted, writers.values()):
            for before, key in pairwise(keys):
                graph[key] = _after(before, key, graph[key])
        layer = f"partitions-{dask.base.tokenize(self.keys)}"
        layers = HighLevelGraph.from_collections(layer, graph, dependencies=())
        return [Delayed(key, layers, layer=layer) for key in self.keys]

    @cached_property
    def _links(self) -> tuple[dict, dict]:
        """Each task's inputs, and the tasks that each is an input of."""
        return dask.core.get_deps(self.graph)

    @cached_property
    def _steps(self) -> Counter[tuple[str, str]]:
        """How many tasks of each layer call each function, in the layers that rows pass through.

        A value that joins every partition from the side, such as a table of counts, is not rows.
        """
        inputs = defaultdict(list)
        for key, needed in self._links[0].items():
            inputs[_layer(key)].append(needed)
        front, layers = set(map(_layer, self.keys)), set[str]()
        while front:
            layers.add(layer := front.pop())
            every = {_layer(key) for keys in inputs[layer] for key in keys}
            common = set.intersection(*inputs[layer]) if inputs[layer] else set()
            varying = {_layer(key) for keys in inputs[layer] for key in keys - common}
            front |= (varying or every) - layers
        return Counter(
            (_layer(key), name)
            for key, names in self.functions.items()
            if _layer(key) in layers
            for name in names
        )

    def _until_shuffled(self, front: set) -> set:
        """Return these tasks and those that follow them, up to the end of the next shuffle."""
        seen = set(front)
        while front:
            going_on = (key for key in front if not self.functions[key] & _SHUFFLED)
            front = {later for key in going_on for later in self._links[1][key]} - seen
            seen |= front
        return seen

    def _lookups(self) -> set[str]:
        """Return the layers that merge each partition with one whole table, keeping its order."""
        merges: dict[str, list[Task]] = defaultdict(list)
        for key, names in self.functions.items():
            if "merge_chunk" in names:
                merges[_layer(key)] += _calls(self.graph[key], "merge_chunk")
        return {
            layer
            for layer, calls in merges.items()
            if len({getattr(call.args[1], "key", None) for call in calls}) == 1
            and all(call.kwargs.get("how") in ("left", "inner") for call in calls)
        }


def _layer(key: Key) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def plan_of(collection: Any, settings: dict | None = None) -> RowPlan:
    """Return a collection's plan.

    `settings` are Dask's, and apply only to a frame. Any other collection has its tasks already.
    """
    if is_dask_frame(collection):
        with dask.config.set(settings or {}):
            collection = collection.optimize()
            return RowPlan.of(collection.__dask_graph__(), collection.__dask_keys__())
    return RowPlan.of(collection.__dask_graph__(), collection.__dask_keys__())


# Tuning cuts a Parquet file by how many of its columns are read, which differs between columns.
UNTUNED: dict[str, object] = {"optimization.tune.active": False}
_METHOD = "dataframe.shuffle.method"


def plan_like(frame: Any, target: RowPlan) -> RowPlan:
    """Search for a plan that orders a frame's rows as an array's `target` plan does.

    If there is none, return the usual plan. The array's tasks were settled when it was made:
    perhaps with another client or none, and with a merge into as many partitions as the columns
    that it reads happened to give.
    """
    methods = [None, "disk", "tasks", *(["p2p"] if target.needs_cluster else [])]
    sizes = [None, *sorted({n for step, n in target.reorderings if step.startswith("merge")})]
    plans = (
        plan_of(_merged_into(frame, size), tuning | ({_METHOD: method} if method else {}))
        for size, method, tuning in product(sizes, methods, ({}, UNTUNED))
    )
    usual = next(plans)
    return next(
        (plan for plan in chain([usual], plans) if plan.reorderings == target.reorderings), usual
    )


def _merged_into(frame: Any, n_partitions: int | None) -> Any:
    """Return the frame with each of its merges forced to give this number of partitions."""
    from dask.dataframe.dask_expr import new_collection
    from dask.dataframe.dask_expr._merge import Merge

    if n_partitions is None:
        return frame
    expr = frame.expr
    for merge in list(expr.find_operations(Merge)):
        expr = expr.substitute(merge, merge.substitute_parameters({"_npartitions": n_partitions}))
    return new_collection(expr)


def joint_plans(frames: Sequence[Any]) -> list[RowPlan]:
    """Return a plan for each frame. Work that they share has the same keys, and is done once."""
    with dask.config.set(UNTUNED):
        together = _ExprSequence(*(frame.expr for frame in frames)).optimize(fuse=False)
        return [
            RowPlan.of(expr.__dask_graph__(), expr.__dask_keys__()) for expr in together.operands
        ]


def are_cut_alike(frames: Sequence[Any]) -> bool:
    """Return whether they all come from one frame, partition by partition."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return len({frame.npartitions for frame in frames}) == 1 and are_co_aligned(
        *(frame.expr for frame in frames)
    )


def _name(function: object) -> str:
    """Return the name of a Dask function or callable, or of the method that Dask's `M` calls."""
    if isinstance(function, partial):
        return _name(function.func)
    if isinstance(function, dask.utils.methodcaller):
        return function.method
    if not str(getattr(function, "__module__", "")).startswith(("dask.", "distributed.")):
        return "other"
    return getattr(function, "__qualname__", type(function).__name__)


def _functions(task: object) -> Iterator[str]:
    """Yield the names of all the functions that a task calls. Dask fuses several tasks into one."""
    if isinstance(task, Task):
        yield _name(task.func)
        if (sort := task.kwargs.get("sort_function")) is not None:
            yield "sort_values" if _name(sort) == "sort_values" else _OWN_SORT
        for part in task.args[0].values() if task.func is _execute_subgraph else task.args:
            yield from _functions(part)
    elif dask.core.istask(task) and isinstance(task, tuple):
        yield _name(task[1] if task[0] is dask.utils.apply else task[0])


def _calls(task: object, name: str) -> Iterator[Task]:
    if isinstance(task, Task):
        if _name(task.func) == name:
            yield task
        for part in task.args[0].values() if task.func is _execute_subgraph else task.args:
            yield from _calls(part, name)


def _with_stable_sorts(task: object, ties: bool) -> Any:
    if not isinstance(task, Task) or not _SORTS.intersection(_functions(task)):
        return task
    function, options = task.func, dict(task.kwargs)
    args = [_with_stable_sorts(part, ties) for part in task.args]
    if function is _execute_subgraph:
        args[0] = {key: _with_stable_sorts(part, ties) for key, part in args[0].items()}
    elif "sort_function" in options:
        options["sort_function"] = partial(_sort, options["sort_function"], ties)
    elif _name(function) in _SORTS:
        function = partial(_sort, function, ties)
    return Task(task.key, function, *args, **options)


def _sort(
    sort: Callable[..., pd.DataFrame | pd.Series],
    ties: bool,
    frame: pd.DataFrame | pd.Series,
    *args: object,
    **options: object,
) -> pd.DataFrame | pd.Series:
    if not ties and _has_ties(frame, _name(sort), options.get("by")):
        raise DCQError(
            "cannot pair the texts with their labels or weights, as Dask sorts rows with equal "
            f"keys into no fixed order; {ADVICE}"
        )
    return sort(frame, *args, **options | ({"kind": "stable"} if _name(sort) in _SORTS else {}))


def _has_ties(frame: pd.DataFrame | pd.Series, sort: str, by: object) -> bool:
    if sort == "sort_index":
        return frame.index.has_duplicates
    if frame.ndim == 1:
        return frame.duplicated().any()
    by = by if isinstance(by, list) else [by]
    return (frame if set(by) <= set(frame.columns) else frame.reset_index()).duplicated(by).any()


def _unbuffered(task: Any) -> Task | tuple:
    """Turn off a disk shuffle's buffer, which gives its newest rows back first if it overflows."""
    make: Any = copy.copy(task.func if isinstance(task, Task) else task[0])
    if _name(make) != "maybe_buffered_partd":
        return task
    make.buffer = False
    return Task(task.key, make) if isinstance(task, Task) else (make,)


def _after(before: Key, key: Key, task: object) -> Task | tuple:
    """Make a task wait for the task whose key is `before`."""
    if isinstance(task, Task):
        return Task(key, _first, task, TaskRef(before))
    return (_first, task, before)


def _first[T](result: T, _: object) -> T:
    return result
