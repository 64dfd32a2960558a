"""What the first finding is, and what following it wins."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import workloads
from measure import BUILD, JEMALLOC, Environment, interleave, preload, program, ratio, row, table

MIMALLOC = "libmimalloc.so.2"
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
RARELY = {"RARELY": "1"}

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
    "Many small records": ("edits-records 30000", "", {}, {}),
    "Aligned 100 MiB buffers": ("aligned-buffers 102400", "", {}, {}),
    "`malloc_trim` after each request": ("gives-back", "", {"MALLOC_ARENA_MAX": "1"}, RARELY),
    "`MALLOC_PERTURB_`": ("sparse-blocks 1000000", "", {"MALLOC_PERTURB_": "69"}, {}),
    "Little address space": ("little-address-space 200000", "", {}, {}),
    "jemalloc, no thread cache": ("crowd 10000", JEMALLOC, {"MALLOC_CONF": "tcache:false"}, {}),
    "jemalloc, refreshing statistics": ("refreshes-statistics 3000", JEMALLOC, {}, RARELY),
    "mimalloc, no purge delay": ("buffers 2048", MIMALLOC, {"MIMALLOC_DECOMMIT_DELAY": "0"}, {}),
    "jemalloc, 512 KiB buffers, no decay":
        ("buffers 512", JEMALLOC, {"MALLOC_CONF": "dirty_decay_ms:0"}, {}),
    "jemalloc, 12 MB buffers": ("buffers 12000", JEMALLOC, {}, {}),
    "jemalloc, short-lived threads": ("short-lived-threads", JEMALLOC, {}, {}),
    "jemalloc, one manual arena": ("manual-arena 10000", JEMALLOC, {}, {"ARENA_EACH": "1"}),
    "tcmalloc, 64 threads, 2 MiB requests": ("crowd-with-large-requests 2000", TCMALLOC, {}, {}),
    "tcmalloc, ReleaseFreeMemory": ("gives-back", TCMALLOC, {}, RARELY),
}


def report_of(workload: workloads.Workload, added: Environment) -> Any:
    workload([str(BUILD / "heapjam"), "run", "-q", "-o", "report.json", "--"], added)
    return json.loads(Path("report.json").read_text())


def follow(name: str, workload: workloads.Workload, added: Environment, change: Environment,
           rounds: int) -> None:
    before = report_of(workload, added)
    finding = next(iter(before["findings"]), None)
    verdict = before["verdict"]["severity"], f"`{finding['id']}`" if finding else ""
    if not finding or not (finding["environment"] or change):
        row(name, *verdict, "no setting" if finding else "", "", "")
        return

    advised = {**added, **(finding["environment"] or change)}
    after = report_of(workload, advised)
    times = interleave({"plain": partial(workload, [], added),
                        "advised": partial(workload, [], advised)}, rounds)
    allowed = re.search(r"allow for ([^,]*)", finding["memory"]) if finding["environment"] else None
    row(name, *verdict, ratio(times["advised"], times["plain"]),
        " to ".join(f"{each['kernel']['peak_resident_bytes'] >> 20}" for each in (before, after)),
        allowed[1] if allowed else "")


def advice(rounds: int) -> None:
    table("Following the first finding", "Program", "Verdict", "First finding",
          "Time, untraced", "Peak memory, MiB", "Its text allows")
    for name, (scenario, allocator, added, change) in HOSTS.items():
        workload = workloads.command(program("curable"), *scenario.split())
        follow(name, workload, preload(allocator) | {**added}, change, rounds)

    real = workloads.installed()
    if "python3" in real:
        real["python3, zlib on 2 threads"] = workloads.command("/usr/bin/python3", "-c", ZLIB)
    for name, workload in real.items():
        follow(name, workload, {}, {}, rounds)
        if name in ("ruby", "fdfind"):
            follow(f"{name}, one arena", workload, {"MALLOC_ARENA_MAX": "1"}, {}, rounds)
