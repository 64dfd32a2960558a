"""Running things, shuffled and interleaved, and saying what came of it."""

import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

BUILD = Path(os.environ.get("BUILD_DIR", Path(__file__).parents[1] / "build")).resolve()
LIBRARY = str(BUILD / "libheapjam.so")
RELEASE_STACK = str(BUILD / "libheapjam-release-stack.so")
JEMALLOC = "libjemalloc.so.2"
SILENT = {"HEAPJAM_QUIET": "1", "HEAPJAM_LOG": "off"}
TO_JSON = {"HEAPJAM_QUIET": "1", "HEAPJAM_LOG": "report.json"}
PERF = ["perf", "record", "-q", "-e", "syscalls:sys_enter_futex", "--call-graph", "dwarf",
        "-o", "perf.data", "--"]

Environment = Mapping[str, str]
Trial = Callable[[], float]


def program(name: str) -> str:
    return str(BUILD / "bench" / name)


def preload(*libraries: str) -> dict[str, str]:
    return {"LD_PRELOAD": " ".join(filter(None, libraries))}


def environment(added: Environment) -> dict[str, str]:
    """The caller's own settings would change what is measured."""
    ours = ("HEAPJAM_", "MALLOC_", "GLIBC_TUNABLES", "LD_PRELOAD", "DEBUGINFOD_")
    return {key: value for key, value in os.environ.items() if not key.startswith(ours)} | {**added}


def run(command: Sequence[str], added: Environment, keep_output: bool = True) -> str:
    result = subprocess.run(
        command, env=environment(added), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
        stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL, timeout=600, check=False)
    if result.returncode:
        raise RuntimeError(f"{' '.join(command)} ended with status {result.returncode}:\n"
                           + result.stderr.decode(errors="replace"))
    return result.stdout.decode() if keep_output else ""


def works(prefix: Sequence[str]) -> bool:
    try:
        if shutil.which(prefix[0]):
            run([*prefix, "/bin/true"], {})
            return True
    except RuntimeError as error:
        print(f"\n{error}")
    print(f"\n{prefix[0]} is not available here, and is left out.")
    return False


def printed(command: Sequence[str], added: Environment) -> Trial:
    """A trial of a program that times itself."""
    return lambda: float(run(command, added))


def wall_seconds(command: Sequence[str], added: Environment) -> float:
    start = time.monotonic()
    run(command, added, keep_output=False)
    return time.monotonic() - start


def cpu_seconds(command: Sequence[str], added: Environment) -> float:
    """Of the command, and of the descendants that were waited for."""
    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime
    start = so_far()
    run(command, added, keep_output=False)
    return so_far() - start


def instructions(command: Sequence[str], added: Environment, function: str = "") -> int:
    """What callgrind counts in the whole command, or in one function and all that it calls."""
    only = [f"--toggle-collect={function}"] if function else []
    variables = [f"{key}={value}" for key, value in added.items()]
    run(["env", *variables, "HEAPJAM_QUIET=1", "HEAPJAM_LOG=off", "valgrind", "--tool=callgrind",
         "--callgrind-out-file=callgrind.out", *only, *command], {}, keep_output=False)
    lines = Path("callgrind.out").read_text(errors="replace").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("totals:"))


def waits_a_second(log: str) -> float:
    report = json.loads(Path(log).read_text())
    return float(report["totals"]["count"] * 1e9 / report["processes"][0]["duration_ns"])


def interleave(trials: Mapping[str, Trial], rounds: int) -> dict[str, list[float]]:
    """Each round runs every trial once, in a new order. A first round warms up, and is dropped."""
    results: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds + 1):
        for name in random.sample(list(trials), len(trials)):
            results[name].append(trials[name]())
    return {name: values[1:] for name, values in results.items()}


def spread(values: Sequence[float], digits: int, unit: str) -> str:
    """The median, and the quartiles."""
    low, middle, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{middle:.{digits}f}{unit} ({low:.{digits}f} to {high:.{digits}f})"


def ratio(values: Sequence[float], baseline: Sequence[float]) -> str:
    """Within each round, so that a machine that drifts cancels out."""
    return spread([value / base for value, base in zip(values, baseline)], 2, "x")


def table(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
