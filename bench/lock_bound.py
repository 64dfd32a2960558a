"""A loop that does nothing but contend, with the two cores near each other and far apart."""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from measure import (JEMALLOC, LIBRARY, PERF, SILENT, Environment, preload, program, row, run,
                     table, works)

# A cache line takes under this long between cores that share a cache, and well over it otherwise.
NEAR_NS = 120
SECONDS_PER_ROUND = 60
PAIRS = 25000
ROUNDS_MIN = 5
NO_CACHES = {"MALLOC_ARENA_MAX": "1", "MALLOC_CONF": "narenas:1,tcache:false",
             "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}
ALLOCATORS = {"glibc": "", "jemalloc": JEMALLOC}


class Round(NamedTuple):
    before_ns: int
    after_ns: int
    time_ns: int
    waits: int

    def kind(self) -> str:
        """Empty if the cores moved, or something else ran on one of them."""
        low, high = sorted([self.before_ns, self.after_ns])
        return "near" if high < NEAR_NS else "far" if low >= NEAR_NS and high < 2 * low else ""


def loop(prefix: Sequence[str], added: Environment) -> list[Round]:
    """The first round warms up. The variables follow the prefix, so that perf doesn't get them."""
    variables = [f"{key}={value}" for key, value in {**NO_CACHES, **added}.items()]
    lines = run([*prefix, "env", *variables, program("lock_bound"), "4", str(PAIRS), "64", "9",
                 str(NEAR_NS)], {}).splitlines()
    return [Round(*map(int, line.split())) for line in lines[1:]]


def compare(rounds: Sequence[Round], plain: Sequence[Round], field: str) -> str:
    """The ratio of the means, and the 90% interval that resampling the rounds gives for it."""
    values, base = ([getattr(one, field) for one in some] for some in (rounds, plain))
    if min(len(values), len(base)) < ROUNDS_MIN or not any(base):
        return ""
    resampled = [statistics.fmean(random.choices(values, k=len(values)))
                 / statistics.fmean(random.choices(base, k=len(base))) for _ in range(400)]
    low, *_, high = statistics.quantiles(resampled, n=20)
    return f"{statistics.fmean(values) / statistics.fmean(base):.2f}x ({low:.2f} to {high:.2f})"


def lock_bound(rounds: int) -> None:
    ways = ["plain", "heapjam"] * 3 + ["again", "exact"] + (["perf"] if works(PERF) else [])
    found: dict[tuple[str, str, str], list[Round]] = defaultdict(list)
    deadline = time.monotonic() + SECONDS_PER_ROUND * rounds
    while time.monotonic() < deadline:
        for name, allocator in ALLOCATORS.items():
            traced = preload(LIBRARY, allocator) | SILENT
            settings = {"heapjam": traced, "exact": traced | {"HEAPJAM_EXACT": "1"}}
            for way in random.sample(ways, len(ways)):
                for one in loop(PERF if way == "perf" else [],
                                settings.get(way, preload(allocator))):
                    found[name, one.kind(), way].append(one)
                for path in Path().glob("perf.data*"):
                    path.unlink()

    table("Four threads on one lock", "Allocator, cores", "Rounds", "Plain, a call", "heapjam",
          "jemalloc's count of waits", "With `HEAPJAM_EXACT=1`", "perf", "Plain against plain")
    for name in ALLOCATORS:
        for kind in "near", "far":
            plain, traced_rounds = found[name, kind, "plain"], found[name, kind, "heapjam"]
            if min(len(plain), len(traced_rounds)) < ROUNDS_MIN:
                row(f"{name}, {kind}", f"the cores were too seldom {kind}", *[""] * 6)
                continue
            call_ns = statistics.fmean(one.time_ns for one in plain) / (4 * 2 * PAIRS)
            row(f"{name}, {kind} ({statistics.median(one.before_ns for one in plain):.0f} ns)",
                str(len(traced_rounds)), f"{call_ns:.0f} ns",
                compare(traced_rounds, plain, "time_ns"), compare(traced_rounds, plain, "waits"),
                *[compare(found[name, kind, way], plain, "time_ns")
                  for way in ("exact", "perf", "again")])
