"""Taking turns, and measuring a process or a call."""

import subprocess
import tempfile
import time
from contextlib import suppress
from statistics import median

import psutil


def alternate(contestants, rounds):
    """Each contestant is a function that returns figures, "seconds" among them.

    The ratio is that of its seconds to the first contestant's.
    """
    runs = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, contestant in contestants.items():
            runs[name].append(contestant())
    seconds = {name: median(run["seconds"] for run in own) for name, own in runs.items()}
    return [
        {
            "contestant": name,
            "ratio": seconds[name] / next(iter(seconds.values())),
            **{figure: median(run[figure] for run in own) for figure in own[0]},
            "fastest": min(run["seconds"] for run in own),
            "slowest": max(run["seconds"] for run in own),
        }
        for name, own in runs.items()
    ]


def measure_process(command, cores=None, **options):
    """Time on the clock, and the CPU time and peak memory of the process with its children."""
    peak, cpu = 0, {}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = psutil.Popen(
            list(map(str, command)), stdout=log, stderr=subprocess.STDOUT, **options
        )
        if cores:
            process.cpu_affinity(process.cpu_affinity()[:cores])
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            with suppress(psutil.TimeoutExpired):  # Looking more often would take a core's time.
                process.wait(0.1)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read()[-3000:]}")
    return {"seconds": seconds, "cpu_seconds": sum(cpu.values()), "megabytes": peak / 2**20}


def measure_call(function, check):
    """A contestant that calls `function`. `check` turns its result into figures, or raises."""

    def contestant():
        start = time.perf_counter()
        result = function()
        return {"seconds": time.perf_counter() - start, **check(result)}

    return contestant
