"""How many cores a fit could use, from its task graph.

    python -m benchmarks.task_graph DATA [PRESET]

DATA is whatever `read_corpus` takes. Each task's CPU time and bytes are recorded on this machine.
Only the time on the clock is measured: those for other numbers of cores are simulated, and leave
out the scheduler's own time and contention for memory.
"""

import heapq
import sys
import threading
import time
from collections import Counter, defaultdict
from typing import NamedTuple
from unittest.mock import patch

import dask
import dask.local
from dask.callbacks import Callback
from dask.sizeof import sizeof
from dask.utils import key_split

import dcq

_BYTES_PER_SECOND = 1.25e9  # Between machines: 10 Gbit/s.
_THREADS_TO_PLAN_FOR = 16  # More would lay out the same graph.


class Task(NamedTuple):
    seconds: float
    n_bytes: int
    inputs: frozenset


def record(fit):
    """The graphs that `fit` computes in turn, each in the order run; and its own CPU time."""
    graphs, execute, one_at_a_time = [], dask.local.execute_task, threading.Lock()
    costs = {}

    def timed(key, *arguments):
        with one_at_a_time:
            start, result = time.thread_time(), execute(key, *arguments)
            costs[key] = time.thread_time() - start
            return result

    def finished(key, result, graph, state, _):
        inputs = frozenset(own for own in state["dependencies"][key] if own in graphs[-1])
        graphs[-1][key] = Task(costs[key], sizeof(result), inputs)

    with (
        patch("dask.local.execute_task", timed),
        dask.config.set(num_workers=_THREADS_TO_PLAN_FOR),
        Callback(start=lambda graph: graphs.append({}), posttask=finished),
    ):
        start = time.thread_time()
        fit()
        return graphs, time.thread_time() - start


def users_of(graph):
    users = defaultdict(list)
    for key, task in graph.items():
        for own in task.inputs:
            users[own].append(key)
    return users


def chains(graph):
    """For each task, the seconds of the longest chain that starts with it, and its next task."""
    users, longest = users_of(graph), {}
    for key in reversed(graph):
        after = max(users[key], key=lambda own: longest[own][0], default=None)
        longest[key] = graph[key].seconds + (longest[after][0] if after else 0), after
    return longest


def span_by_stage(graph):
    longest, stages = chains(graph), Counter()
    key = max(graph, key=lambda own: longest[own][0], default=None)
    while key is not None:
        stages[key_split(key).partition("-")[0]] += graph[key].seconds
        key = longest[key][1]
    return stages


def simulate(graph, n_cores, n_machines=1):
    """The task with the longest chain goes first, to the machine that can start it soonest."""
    longest, users = chains(graph), users_of(graph)
    cores, ended = [[0.0] * n_cores for _ in range(n_machines)], {}
    waiting = {key: len(task.inputs) for key, task in graph.items()}
    number = {key: n for n, key in enumerate(graph)}
    ready = [(0.0, -longest[key][0], number[key], key) for key in graph if not waiting[key]]
    heapq.heapify(ready)
    while ready:
        now = min(own[0] for own in cores)
        while ready[0][0] < now:  # All that wait for a core now compete by their chains alone.
            heapq.heapreplace(ready, (now, *ready[0][1:]))
        key = heapq.heappop(ready)[-1]

        def start_on(machine, key=key):
            arrivals = (
                ended[own][0] + (ended[own][1] != machine) * graph[own].n_bytes / _BYTES_PER_SECOND
                for own in graph[key].inputs
            )
            return max([cores[machine][0], *arrivals])

        machine = min(range(n_machines), key=start_on)
        ended[key] = start_on(machine) + graph[key].seconds, machine
        heapq.heapreplace(cores[machine], ended[key][0])
        for user in users[key]:
            waiting[user] -= 1
            if not waiting[user]:
                at = max(ended[own][0] for own in graph[user].inputs)
                heapq.heappush(ready, (at, -longest[user][0], number[user], user))
    return max((end for end, _ in ended.values()), default=0)


def main(path, preset="default"):
    rows = dcq.read_corpus(path)

    def fit(own=rows):
        start = time.perf_counter()
        dcq.DCQClassifier(preset=preset).fit(own["text"], own["label"])
        return time.perf_counter() - start

    fit(rows.sample(frac=min(1, 600_000 / len(rows)), random_state=0))  # This loads the kernels.
    graphs, serial = record(fit)
    work = sum(task.seconds for graph in graphs for task in graph.values())
    span = sum(map(span_by_stage, graphs), Counter())
    print(f"work {work:.1f} s, span {span.total():.1f} s, ratio {work / span.total():.1f}")
    print("the span:", ", ".join(f"{name} {own:.2f}" for name, own in span.most_common(6)))
    with dask.config.set(num_workers=2):
        print(f"on the clock, 2 cores: {fit():.1f} s")
    for n_cores, n_machines in [*((2**n, 1) for n in range(1, 7)), (8, 4)]:
        seconds = serial + sum(simulate(graph, n_cores, n_machines) for graph in graphs)
        print(f"simulated, {n_machines} x {n_cores} cores: {seconds:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
