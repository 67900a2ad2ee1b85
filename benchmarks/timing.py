"""Shared benchmark utilities: interleaved timing, subprocess measurement and Markdown tables."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

from resight import telemetry

telemetry.disable_telemetry()

# Prints the child's peak RSS on exit. `ru_maxrss` would include memory inherited from the parent.
_PEAK_RSS_PROGRAM = """
import atexit, re, sys
read_status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", read_status())[1], file=sys.stderr))
from resight.cli.main import main
main()
"""


def run_benchmark(
    functions: Mapping[str, Callable[[], object]], rounds: int = 3
) -> dict[str, float]:
    """Return each function's median seconds. Runs are interleaved to spread out timing noise."""
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            start_time = time.perf_counter()
            function()
            seconds[name].append(time.perf_counter() - start_time)
    return {name: statistics.median(durations) for name, durations in seconds.items()}


def measure_seconds(function: Callable[[], object], rounds: int = 3) -> float:
    """Return the median seconds of `rounds` calls of `function`."""
    return run_benchmark({"": function}, rounds)[""]


def measure_command(*arguments: object) -> tuple[float, float]:
    """Run `resight` with `arguments` in a subprocess, and return (seconds, peak RSS in MB)."""
    start_time = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", _PEAK_RSS_PROGRAM, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
    )
    if process.returncode:
        raise RuntimeError(process.stderr)
    return time.perf_counter() - start_time, int(process.stderr.split()[-1]) / 1024


def print_table(header: Sequence[str], *rows: Sequence[object]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
