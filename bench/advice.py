"""What the first finding is, and what following it wins."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import workloads
from measure import (JEMALLOC, LIBRARY, TO_JSON, Environment, interleave, preload, program, ratio,
                     row, table)

TCMALLOC = "libtcmalloc_minimal.so.4"
ZLIB = """
import concurrent.futures, zlib
data = bytes(range(256)) * 4
def work(_):
    for i in range(20000):
        zlib.decompress(zlib.compress(data, 1))
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    list(pool.map(work, range(2)))
"""

# The scenario of tests/hosts/curable.c, the allocator, the settings that it starts with, and the
# host's own switch for advice that needs a change of code.
HOSTS: dict[str, tuple[str, str, Environment, Environment]] = {
    "4 MiB batches": ("batches 4", "", {}, {}),
    "100 MiB batches": ("batches 100", "", {}, {}),
    "64 threads, 2 MiB requests": ("crowd-with-large-requests 100", "", {}, {}),
    "512 KiB buffers, a fixed threshold":
        ("buffers 512", "", {"MALLOC_MMAP_THRESHOLD_": "131072"}, {}),
    "64 threads, small requests": ("crowd 40000", "", {}, {}),
    "Expiring 4 million entries": ("expires-entries 4000000", "", {}, {}),
    "A heap that only grows": ("grows 40", "", {}, {}),
    "jemalloc, 512 KiB buffers, no decay":
        ("buffers 512", JEMALLOC, {"MALLOC_CONF": "dirty_decay_ms:0"}, {}),
    "jemalloc, 12 MB buffers": ("buffers 12000", JEMALLOC, {}, {}),
    "jemalloc, short-lived threads": ("short-lived-threads", JEMALLOC, {}, {}),
    "jemalloc, one manual arena": ("manual-arena 10000", JEMALLOC, {}, {"ARENA_EACH": "1"}),
    "tcmalloc, 64 threads, 2 MiB requests": ("crowd-with-large-requests 2000", TCMALLOC, {}, {}),
    "tcmalloc, ReleaseFreeMemory": ("gives-back", TCMALLOC, {}, {}),
}


def report_of(workload: workloads.Workload, allocator: str, added: Environment) -> Any:
    workload([], preload(LIBRARY, allocator) | {**added} | TO_JSON)
    return json.loads(Path("report.json").read_text())


def follow(name: str, workload: workloads.Workload, allocator: str, added: Environment,
           change: Environment, rounds: int) -> None:
    before = report_of(workload, allocator, added)
    finding = next(iter(before["findings"]), None)
    verdict = before["verdict"]["severity"], f"`{finding['id']}`" if finding else ""
    if not finding or not (finding["environment"] or change):
        row(name, *verdict, "no setting" if finding else "", "", "")
        return

    advised = {**added, **(finding["environment"] or change)}
    after = report_of(workload, allocator, advised)
    times = interleave({"plain": partial(workload, [], preload(allocator) | {**added}),
                        "advised": partial(workload, [], preload(allocator) | advised)}, rounds)
    both = before, after
    row(name, *verdict, ratio(times["advised"], times["plain"]),
        " to ".join(f"{report['totals']['max_wait_ns'] / 1e6:.1f}" for report in both),
        " to ".join(f"{report['kernel']['peak_resident_bytes'] >> 20}" for report in both))


def advice(rounds: int) -> None:
    table("Following the first finding", "Program", "Verdict", "First finding",
          "Time, untraced", "Longest wait, ms", "Peak memory, MiB")
    for name, (scenario, allocator, added, change) in HOSTS.items():
        workload = workloads.command(program("curable"), *scenario.split())
        follow(name, workload, allocator, added, change, rounds)

    real = workloads.installed(workloads.THREADED)
    if "python3" in real:
        real["python3, zlib on 2 threads"] = workloads.command("/usr/bin/python3", "-c", ZLIB)
    for name, workload in real.items():
        follow(name, workload, "", {}, {}, rounds)
        if name in ("ruby", "fdfind"):
            follow(f"{name}, one arena", workload, "", {"MALLOC_ARENA_MAX": "1"}, {}, rounds)
