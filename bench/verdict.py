"""Whether the verdict is right: its share against perf's, and what there is to win."""

import json
import re
import statistics
from functools import partial
from pathlib import Path

import workloads
from measure import (BUILD, JEMALLOC, Environment, interleave, preload, ratio, row, run, table,
                     works)

PERF = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "499", "--call-graph", "dwarf,1024",
        "-o", "perf.data", "--"]
# A line of `perf script` for a frame of the allocator's.
IN_ALLOCATOR = re.compile(
    r"\(\S*/libjemalloc|\s(?:__GI_|__libc_|_int_|_mid_|sys|tcache_)*"
    r"(?:c?free|[mc]alloc|realloc|memalign|malloc_consolidate|unlink_chunk|alloc_perturb)"
    r"(?:[@.]\S*)? \(\S*/libc\.so")
REMEDIES: dict[str, Environment] = {
    "jemalloc": preload(JEMALLOC),
    "tcmalloc": preload("libtcmalloc_minimal.so.4"),
    "mimalloc": preload("libmimalloc.so.2"),
    "keeping memory": {"MALLOC_MMAP_THRESHOLD_": str(32 << 20),
                       "MALLOC_TRIM_THRESHOLD_": str(256 << 20)},
    "larger thread caches": {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=1000"},
}
TRACES = 3


def traced(workload: workloads.Workload, perf: list[str]) -> tuple[str, float]:
    workload([*perf, str(BUILD / "heapjam"), "run", "-q", "-o", "report.json", "--"], {})
    report = json.loads(Path("report.json").read_text())
    return report["verdict"]["severity"], report["cpu"]["share"] or 0


def shares(workload: workloads.Workload) -> tuple[float, float]:
    """By heapjam and by perf, in one run: how much threads meet differs from run to run."""
    _, own = traced(workload, PERF)
    text = run(["perf", "script", "--no-inline", "-F", "comm,ip,sym,dso"], {})
    samples = [each for each in text.strip().split("\n\n") if not each.startswith("heapjam")]
    return own, statistics.fmean(bool(IN_ALLOCATOR.search(each)) for each in samples)


def verdict(rounds: int) -> None:
    has_perf = works(PERF)
    table("The verdict, and what there is to win", "Program", "Verdicts", "Share by heapjam",
          "by perf", "Best remedy", "Its time", "Plain against plain")
    for name, workload in workloads.installed().items():
        plain = partial(workload, [], {})
        times = interleave({remedy: partial(workload, [], added)
                            for remedy, added in REMEDIES.items()}, 3)
        best = min(times, key=lambda remedy: statistics.median(times[remedy]))
        # The best of several may have been lucky, so only fresh runs count.
        times = interleave({"plain": plain, "again": plain,
                            "best": partial(workload, [], REMEDIES[best])}, rounds)
        words, alone = zip(*(traced(workload, []) for _ in range(TRACES)))
        both = zip(*(shares(workload) for _ in range(TRACES))) if has_perf else (alone, ())
        row(name, ", ".join(sorted(set(words))),
            *[f"{statistics.mean(each):.0%}" if each else "" for each in both], best,
            ratio(times["best"], times["plain"]), ratio(times["again"], times["plain"]))
