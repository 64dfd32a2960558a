"""The benchmark's cases, each a table in Markdown. docs/performance.md explains them."""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import workloads
from advice import advice
from attach import attach
from libraries import many_libraries
from lock_bound import lock_bound
from measure import (BUILD, JEMALLOC, LIBRARY, PERF, RELEASE_STACK, SILENT, TO_JSON, Environment,
                     Trial, cpu_seconds, instructions, interleave, preload, printed, program, ratio,
                     row, run, spread, table, waits_a_second, wall_seconds, works)
from musl import musl
from short_wait import short_wait
from verdict import verdict

ALLOCATORS = {"glibc": "", "jemalloc": JEMALLOC}
ONE_ARENA = {"MALLOC_ARENA_MAX": "1", "MALLOC_CONF": "narenas:1"}
WORKERS = 200
HEAPTRACK = ["heaptrack", "-o", "heaptrack.data"]


def against_plain(plain: Trial, traced: Trial, rounds: int) -> tuple[str, str]:
    """The ratio, and the noise floor."""
    times = interleave({"plain": plain, "again": plain, "traced": traced}, rounds)
    return ratio(times["traced"], times["plain"]), ratio(times["again"], times["plain"])


def added_instructions(mode: str, function: str, allocator: str) -> float:
    """The difference between two lengths of run leaves out what happens only once."""
    def per_call(libraries: Environment) -> float:
        short, long = (instructions([program("loop"), mode, str(count)], libraries, function)
                       for count in (20000, 40000))
        return (long - short) / 20000
    return per_call(preload(LIBRARY, allocator)) - per_call(preload(allocator))


def uncontended(rounds: int) -> None:
    table("No contention", "Allocator", "Instructions added to malloc", "to free",
          "to the host's mutex calls", "malloc/free loop", "Plain against plain")
    loop = [program("loop"), "pairs", "2000000"]
    for name, allocator in ALLOCATORS.items():
        counts = [f"{added_instructions(mode, 'measured_' + function, allocator):.1f}"
                  for mode, function in (("batches", "malloc"), ("batches", "free"),
                                         ("mutex", "mutex"))]
        row(name, *counts, *against_plain(printed(loop, preload(allocator)),
                                          printed(loop, preload(LIBRARY, allocator) | SILENT),
                                          15 * rounds))


def contended(rounds: int) -> None:
    table("Heavy contention, on one arena", "Program", "Waits a second", "heapjam",
          "Plain against plain")
    hosts = {
        "glibc, 4 threads": ("", ["own", "4", "60000", "2000"]),
        "glibc, producer and consumer": ("", ["handed", "1", "150000", "2000"]),
        "jemalloc, 4 threads": (JEMALLOC, ["own", "4", "25000", "40000"]),
    }
    for name, (allocator, arguments) in hosts.items():
        command = [program("contend"), *arguments]
        ratios = against_plain(printed(command, preload(allocator) | ONE_ARENA),
                               printed(command, preload(LIBRARY, allocator) | ONE_ARENA | TO_JSON),
                               5 * rounds)
        row(name, f"{waits_a_second('report.json'):,.0f}", *ratios)
    if ruby := workloads.installed(["ruby"]).get("ruby"):
        ratios = against_plain(partial(ruby, [], ONE_ARENA),
                               partial(ruby, [], preload(LIBRARY) | ONE_ARENA | SILENT), rounds)
        ruby([], preload(LIBRARY) | ONE_ARENA | TO_JSON)
        row("glibc, ruby", f"{waits_a_second('report.json'):,.0f}", *ratios)


def recording(rounds: int) -> None:
    table("Recording one wait with a known stack of 32 frames", "Case", "Time", "Instructions",
          "Two threads at once")
    cases = {
        "With frame pointers": ("record-fp", "finished"),
        "Without": ("record", "finished"),
        "With frame pointers, walked each time": ("record-fp", "alternating"),
        "Without, walked each time": ("record", "alternating"),
        "With the probe's clock readings and lock record": ("record", "whole"),
    }
    times = interleave({
        f"{threads} {name}": printed([program(host), mode, threads, "100000"], SILENT)
        for name, (host, mode) in cases.items() for threads in "12"}, 15 * rounds)
    for name, (host, mode) in cases.items():
        short, long = (instructions([program(host), mode, "1", count], {}, "fake_*_wait")
                       for count in ("10000", "20000"))
        row(name, spread(times[f"1 {name}"], 0, " ns"), f"{(long - short) / 10000:.0f}",
            ratio(times[f"2 {name}"], times[f"1 {name}"]))


def exit_seconds(stacks: int) -> float:
    returned_ns = int(run([program("stacks"), str(stacks)], {"HEAPJAM_LOG": "stacks.log"}))
    return (time.monotonic_ns() - returned_ns) / 1e9


def life_cycle(rounds: int) -> None:
    table("Start and exit", "Case", "Time")
    spawn = [program("spawn"), "200", "/bin/true"]
    times = interleave({"plain": printed(spawn, {}), "again": printed(spawn, {}),
                        "traced": printed([*spawn, f"LD_PRELOAD={LIBRARY}"], {})}, 2 * rounds)
    rows = {"Added to a process with no threads": "traced", "Plain less plain": "again"}
    for name, key in rows.items():
        added = [(value - plain) / 1e6 for value, plain in zip(times[key], times["plain"])]
        row(name, spread(added, 2, " ms"))

    workers = [program("workers"), str(WORKERS)]
    traced = [str(BUILD / "heapjam"), "run", "--", *workers]
    for name, seconds in ("wall", wall_seconds), ("CPU", cpu_seconds):
        times = interleave({"plain": partial(seconds, workers, {}),
                            "traced": partial(seconds, traced, {})}, rounds)
        added = [(value - plain) * 1e3 / WORKERS
                 for value, plain in zip(times["traced"], times["plain"])]
        row(f"`heapjam run` adds to each of {WORKERS} idle workers, in {name} time",
            spread(added, 2, " ms"))

    times = interleave({f"{count:,}": partial(exit_seconds, count) for count in (1000, 10000)},
                       rounds)
    for count, values in times.items():
        row(f"The text report for {count} distinct stacks", spread(values, 3, " s"))
    row("Ten times the stacks", ratio(times["10,000"], times["1,000"]))


def output_size(pattern: str) -> str:
    size = max(path.stat().st_size for path in Path().glob(pattern))
    return f"{size / 1e6:.1f} MB" if size > 1e6 else f"{size / 1e3:.0f} kB"


def real_programs(rounds: int) -> None:
    others = {prefix[0]: prefix for prefix in (PERF, HEAPTRACK) if works(prefix)}
    programs = workloads.installed(workloads.THREADED)
    table("Real programs, with default settings, from start to exit", "Program", "Plain",
          "Plain against plain", "heapjam", "without its report", *others)
    for name, workload in programs.items():
        times = interleave({
            "plain": partial(workload, [], {}),
            "again": partial(workload, [], {}),
            "traced": partial(workload, [], preload(LIBRARY) | {"HEAPJAM_LOG": "real.log"}),
            "silent": partial(workload, [], preload(LIBRARY) | SILENT),
        }, 2 * rounds)
        # These are slow, and what they write would disturb the runs around them.
        trials: dict[str, Trial] = {tool: partial(workload, others[tool], {}) for tool in others}
        slow = interleave(trials | {"plain": partial(workload, [], {})}, 3)
        row(name, f"{statistics.median(times['plain']):.2f} s",
            ratio(times["again"], times["plain"]),
            f"{ratio(times['traced'], times['plain'])}, {output_size('real.log')}",
            ratio(times["silent"], times["plain"]),
            *[f"{ratio(slow[tool], slow['plain'])}, {output_size(tool + '.data*')}"
              for tool in others])
        for path in Path().glob("*.data*"):
            path.unlink()
        os.sync()


def overhead(rounds: int) -> None:
    table("Every real program, recorded and sampled, without its report", "Program", "Plain",
          "heapjam", "Plain against plain")
    for name, workload in workloads.installed().items():
        plain = partial(workload, [], {})
        times = interleave({"plain": plain, "again": plain,
                            "traced": partial(workload, [], preload(LIBRARY) | SILENT)}, 2 * rounds)
        row(name, f"{statistics.median(times['plain']):.2f} s",
            ratio(times["traced"], times["plain"]), ratio(times["again"], times["plain"]))


def release_stack(rounds: int) -> None:
    table("The release stack, against no heapjam at all", "Program", "Time", "Plain against plain",
          "Frees deferred")
    handed = workloads.command(program("contend"), "handed", "1", "300000", "2000")
    cases: dict[str, tuple[workloads.Workload, str, Environment]] = {
        f"Producer and consumer, {name}": (handed, allocator, {})
        for name, allocator in ALLOCATORS.items()}
    for name, workload in workloads.installed(workloads.THREADED).items():
        cases[name] = (workload, "", {})
        if name in ("ruby", "fdfind"):
            cases[f"{name}, one arena"] = (workload, "", ONE_ARENA)
    for name, (workload, allocator, added) in cases.items():
        deferring = preload(RELEASE_STACK, allocator) | {**added}
        ratios = against_plain(partial(workload, [], preload(allocator) | {**added}),
                               partial(workload, [], deferring | SILENT), rounds)
        workload([], deferring | TO_JSON)
        row(name, *ratios, f"{json.loads(Path('report.json').read_text())['deferred_frees']:,}")


CASES: dict[str, Callable[[int], None]] = {
    "uncontended": uncontended,
    "lock-bound": lock_bound,
    "short-wait": short_wait,
    "contended": contended,
    "recording": recording,
    "life-cycle": life_cycle,
    "libraries": many_libraries,
    "attach": attach,
    "real": real_programs,
    "verdict": verdict,
    "overhead": overhead,
    "advice": advice,
    "musl": musl,
    "release-stack": release_stack,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=5, help="short cases take a multiple")
    options = parser.parse_args()
    for name in options.cases:
        if name not in CASES:
            parser.error(f"no case is named {name}: use {', '.join(CASES)}")
    if options.rounds < 2:
        parser.error("a spread needs at least 2 rounds")

    model = next(line for line in Path("/proc/cpuinfo").read_text().splitlines()
                 if line.startswith("model name")).partition(": ")[2]
    print(f"{model}, {len(os.sched_getaffinity(0))} CPUs. Medians, with quartiles in brackets.")
    with tempfile.TemporaryDirectory(prefix="heapjam-bench-") as scratch:
        os.chdir(scratch)
        for name in options.cases or CASES:
            CASES[name](options.rounds)


if __name__ == "__main__":
    main()
