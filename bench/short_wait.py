"""What heapjam adds to one short wait, counted by single-stepping, so that it needs no luck."""

import json
import platform
import statistics
from typing import Any

from measure import BUILD, JEMALLOC, SILENT, preload, program, row, run, table

BENCH_LIBRARY = str(BUILD / "libheapjam-bench.so")
# A stepped call is so slow that it would always be a CPU sample too.
SETTINGS = {"MALLOC_CONF": "narenas:1,tcache:false", "HEAPJAM_SAMPLES": "0"} | SILENT
# The library, and the earliest point at which a waiter can have told its holder.
ALLOCATORS = {"glibc": ("", "futex"), "jemalloc": (JEMALLOC, "retry")}
KINDS = {"Exact, at a low rate": "exact", "Picked to tell its holder": "picked",
         "Not picked": "unpicked"}


def figures(library: str, allocator: str, release: str, kind: str) -> list[float]:
    """For the waiter and the holder together. A line is shared if both threads ever write it."""
    output = run([program("short_waits"), "cost", release, kind],
                 preload(library, allocator) | SETTINGS)
    calls: list[dict[str, Any]] = [json.loads(line) for line in output.splitlines()]
    first, second = ({line for call in calls if call["thread"] == thread
                      for line in call["all"]["lines"]} for thread in (0, 1))
    shared = first & second
    rounds = [[call for call in calls if call["round"] == number]
              for number in {call["round"] for call in calls}]
    result: list[float] = []
    for part in ("held", "all"):
        result.append(statistics.median(
            sum(call[part]["locked"] for call in pair) for pair in rounds))
        result.append(statistics.median(
            len({line for call in pair for line in call[part]["lines"]} & shared)
            for pair in rounds))
    return result


def short_wait(_rounds: int) -> None:
    if platform.machine() != "x86_64":
        print("\nOne short wait can be stepped through only on x86-64.")
        return
    table("One short wait with a hot stack, waiter and holder together", "Allocator", "Wait",
          "With the lock held: locked instructions", "shared cache lines written",
          "In all: locked instructions", "shared cache lines written")
    for name, (allocator, release) in ALLOCATORS.items():
        for title, kind in KINDS.items():
            row(name, title,
                *[f"{figure:g}" for figure in figures(BENCH_LIBRARY, allocator, release, kind)])
