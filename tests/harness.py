"""Runs hosts with and without heapjam, and reads what it reports.

BUILD_DIR names the build folder; the default is build/. QEMU_LD_PREFIX, if set, is the root of the
system that it was built for, whose programs run under emulation. TEST_LIBC, if set, names the
libc on which the hosts then run: musl, or a glibc that scripts/install-versions installs, such as
2.28. The allocator "glibc" then means that libc's own.
TEST_ALL=1 has the tests that repeat one thing many times do so in full, as scripts/test --all does.
"""
import contextlib
import dataclasses
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BUILD_DIR") or SOURCE / "build").resolve()
HEAPJAM = BUILD / "heapjam"
LIBRARY = BUILD / "libheapjam.so"
RELEASE_STACK_LIBRARY = BUILD / "libheapjam-release-stack.so"
ATTACH_LIBRARY = BUILD / "libheapjam-attach.so"
TIME_LIMIT = 60
EMULATED = "QEMU_LD_PREFIX" in os.environ
ROOT = Path(os.environ.get("QEMU_LD_PREFIX", "/"))
CPU = "aarch64" if EMULATED else platform.machine()
LIBRARIES = ROOT / f"usr/lib/{CPU}-linux-gnu"
LOADER = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}[CPU]

ALLOCATOR_FILES = {
    "jemalloc": f"lib/{CPU}-linux-gnu/libjemalloc.so.2",
    "tcmalloc": f"lib/{CPU}-linux-gnu/libtcmalloc_minimal.so.4",
    "tcmalloc-with-profiler": f"lib/{CPU}-linux-gnu/libtcmalloc.so.4",
    "mimalloc": f"lib/{CPU}-linux-gnu/libmimalloc.so.[0-9]",
    "mimalloc-2.0": f"lib/{CPU}-linux-gnu/libmimalloc.so.2.0",
    "tbbmalloc": f"lib/{CPU}-linux-gnu/libtbbmalloc_proxy.so.2",
    "scudo": f"lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.scudo_standalone-{CPU}.so",
}

# Other versions, which scripts/install-versions puts in folders of these names.
VERSIONS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "heapjam"
VERSION_FILES = {
    "jemalloc-5.2": "lib/libjemalloc.so.2",
    "jemalloc-5.3.1": "lib/libjemalloc.so.2",
    "tcmalloc-2.9": "lib/libtcmalloc_minimal.so.4",
    "tcmalloc-2.18": "lib/libtcmalloc_minimal.so.4",
    "mimalloc-3.4": "lib/libmimalloc.so.3",
}
LIBC = os.environ.get("TEST_LIBC")
MUSL = LIBC == "musl"
# What these names mean there, as the system's own allocators need the system's glibc.
STAND_INS = ({"jemalloc": "jemalloc-musl"} if MUSL else
             {"jemalloc": "jemalloc-5.3.1", "tcmalloc": "tcmalloc-2.18"} if LIBC else {})
JEMALLOCS = ["jemalloc", "jemalloc-5.2", "jemalloc-5.3.1"]
TCMALLOCS = ["tcmalloc", "tcmalloc-2.9", "tcmalloc-2.18"]

# Settings under which free-running threads wait for the same locks, under glibc and jemalloc.
ONE_ARENA = {"MALLOC_ARENA_MAX": "1", "MALLOC_CONF": "narenas:1,tcache:false"}
# A summary shows no stacks if the verdict is negligible, unless their number is asked for.
WITH_STACKS = {"HEAPJAM_TOP": "3"}
# For a test that a CPU sample, which comes by chance, would disturb.
NO_SAMPLES = {"HEAPJAM_SAMPLES": "0"}
# Makes glibc lock the arena for small blocks too.
NO_GLIBC_CACHES = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}


def repeats(usually, in_full):
    return in_full if os.environ.get("TEST_ALL") == "1" else usually


def host(name, libc=LIBC):
    """The path of a program or library built from tests/hosts/, for another libc if one is named.

    Skips the test if CMake had to leave that host out.
    """
    path = BUILD / "tests" / (f"hosts-{libc}" if libc else "hosts") / name
    reason = BUILD / "tests/hosts/left-out" / (f"libc-{libc}" if libc else path.stem)
    if reason.exists():
        pytest.skip(reason.read_text())
    assert path.exists(), f"{path} was not built"
    return path


def program(name):
    """The path of an installed program. Skips the test if there is none."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def version_file(name, pattern):
    """A file that scripts/install-versions has installed. Skips the test if there is none."""
    found = sorted((VERSIONS / name).glob(pattern))
    return found[0] if found else pytest.skip(
        f"{name} is not installed: run scripts/install-versions")


def family(allocator):
    """The name by which a report knows an allocator, such as "jemalloc" for "jemalloc-5.2"."""
    return "musl" if MUSL and allocator == "glibc" else allocator.split("-")[0]


def allocator_file(name):
    """The path of an allocator's library. Skips the test if there is none."""
    name = STAND_INS.get(name, name)
    if name.endswith("-musl"):
        return version_file("musl", f"lib{family(name)}.so.2")
    if name in VERSION_FILES:
        return version_file(name, VERSION_FILES[name])
    found = sorted((ROOT / "usr").glob(ALLOCATOR_FILES[name]))
    return found[0] if found else pytest.skip(f"{name} is not installed")


def environment(allocator="glibc", preload=(), env=None):
    """This process's environment without the user's settings. The allocator is preloaded last."""
    ignored = ("HEAPJAM_", "MALLOC_", "LD_PRELOAD", "GLIBC_TUNABLES", "DEBUGINFOD_", "NO_COLOR",
               "RUST_BACKTRACE")
    result = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
    libraries = [*preload, *([] if allocator == "glibc" else [allocator_file(allocator)])]
    if libraries:
        result["LD_PRELOAD"] = " ".join(map(str, libraries))
    result.update({name: str(value) for name, value in (env or {}).items()})
    return result


def preload_setting(allocator):
    """LD_PRELOAD=..., for a launcher that must not be traced itself."""
    return "LD_PRELOAD=" + environment(allocator, [LIBRARY])["LD_PRELOAD"]


def print_stacks(group):
    """Shows where each thread of a process group is, as a rare hang may not come again."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            if os.getpgid(int(pid)) == group:
                print(f"process {pid}: {Path(f'/proc/{pid}/comm').read_text()}", end="", flush=True)
                subprocess.run(["gdb", "-nx", "-batch", "-p", pid, "-ex", "thread apply all bt 12"],
                               stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT,
                               timeout=TIME_LIMIT)


@contextlib.contextmanager
def started(command, allocator="glibc", preload=(), env=None, **options):
    """Starts a command with text pipes. On leaving, kills what is left of its process group."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               "encoding": "utf-8", "errors": "backslashreplace", **options}
    with subprocess.Popen([str(word) for word in command], start_new_session=True,
                          env=environment(allocator, preload, env), **options) as process:
        try:
            yield process
        except subprocess.TimeoutExpired:
            print_stacks(process.pid)
            raise
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@dataclasses.dataclass
class Result:
    status: int  # minus the signal's number, if one killed it
    stdout: str
    stderr: str
    pid: int
    report: dict = dataclasses.field(default=None, repr=False)


def finish(process, stdin=None, timeout=TIME_LIMIT):
    """Waits until the process has ended, and so has everything that shares its pipes."""
    stdout, stderr = process.communicate(stdin, timeout)
    return Result(process.returncode, stdout, stderr, process.pid)


def run(command, allocator="glibc", preload=(), env=None, stdin=None, timeout=TIME_LIMIT,
        **options):
    """Runs a command to its end. Only what `preload` lists is preloaded."""
    with started(command, allocator, preload, env, **options) as process:
        return finish(process, stdin, timeout)


def trace(command, allocator="glibc", preload=(LIBRARY,), env=None, status=0, **options):
    """Runs a command under heapjam and checks its status. The result has its JSON report."""
    log = Path("report.json").resolve()
    log.unlink(missing_ok=True)
    # The library can't start the heapjam program under qemu-user, so the report is made afterwards.
    capture = log.with_name(f".capture-{uuid.uuid4()}")
    output = {"HEAPJAM_CAPTURE": f"{capture}.%p", "HEAPJAM_LOG": ""} if EMULATED else {}
    result = run(command, allocator, preload, {"HEAPJAM_LOG": log, **(env or {}), **output},
                 **options)
    assert result.status == status, result.stderr
    if EMULATED:
        log.write_text(json.dumps(report_of(f"{capture}.{result.pid}")))
    assert log.exists(), f"no report was written: {result.stderr}"
    result.report = read_json(log)
    return result


def trace_unchanged(command, allocator="glibc", preload=(LIBRARY,), status=0, **options):
    """Like trace(), and checks that stdout and the status are those of an untraced run."""
    plain = run(command, allocator, **options)
    assert plain.status == status, plain.stderr
    traced = trace(command, allocator, preload, status=status, **options)
    assert traced.stdout == plain.stdout
    return traced


def held_up(block_bytes=5000, preload=(), env=None):
    """Options for started() and the like, with which any program waits: see hosts/libholding.c.

    Under jemalloc it waits only for blocks of that size.
    """
    return {"preload": [*preload, host("libholding.so")],
            "env": {**ONE_ARENA, **NO_GLIBC_CACHES, "HELD_BYTES": block_bytes, **(env or {})}}


def in_namespaces(*options):
    """The start of a command that runs in private namespaces. Skips the test if it can't."""
    prefix = [program("unshare"), "--map-root-user", *options]
    if run([*prefix, "true"]).status != 0:
        pytest.skip("this user may not create namespaces")
    return prefix


def on_small_disk(size, full=False):
    """The start of a command for which the folder disk/ is a file system of this size."""
    Path("disk").mkdir()
    fill = "cat /dev/zero >disk/filler 2>&-;" if full else ""
    script = f'mount -t tmpfs -o size={size} none disk || exit; {fill} exec "$@"'
    return [*in_namespaces("--mount"), "sh", "-c", script, "sh"]


def add_reporter(library, script):
    """Puts a shell script beside a lone library, in place of the heapjam program."""
    reporter = library.with_name("heapjam")
    reporter.write_text(f"#!/bin/sh\n{script}\n")
    reporter.chmod(0o755)


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def report_of(*files):
    """The JSON report that `heapjam report` makes of captures or reports."""
    result = run([HEAPJAM, "report", "--format", "json", *files])
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)


def functions(stack):
    """A stack's function names, innermost first."""
    return [frame["function"] for frame in stack["frames"]]


def stacks_through(report, function, kind="stacks"):
    return [stack for stack in report[kind] if function in functions(stack)]


def waits_in(report, function):
    """The number of waits with this function anywhere on the stack."""
    return sum(stack["count"] for stack in stacks_through(report, function))


def waits_of_crowd(report):
    """Those of the host `crowd`, with its main thread's. No stack may be cut short."""
    assert not [stack for stack in report["stacks"] if stack["truncated"]]
    return sum(stack["count"] for stack in report["stacks"]
               if {"wait_in_crowd", "main"} & set(functions(stack)))


def assert_true_time(reported_ns, forced):
    """Checks a time to within 20% of what the host measured and force_print() printed."""
    assert 0.8 * forced["least_ns"] <= reported_ns <= 1.2 * forced["most_ns"]


def system_call_of(pid):
    """The name of the call that a process is in, if tests wait for that call, and its arguments."""
    numbers = {"read": (0, 63), "readv": (19, 65), "rt_sigtimedwait": (128, 137),
               "futex": (202, 98), "clock_nanosleep": (230, 115)}
    names = {str(pair[CPU == "aarch64"]): name for name, pair in numbers.items()}
    number, *arguments = Path(f"/proc/{pid}/syscall").read_text().split()
    return [names.get(number, number), *arguments]


def documented_calls():
    """The names in the "Calls" column of the table of system calls. Constants are upper-case."""
    page = (SOURCE / "docs/safety.md").read_text()
    section = page.partition("\n## Every system call\n")[2].partition("\n## ")[0]
    cells = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    return set(re.findall(r"`([a-z_0-9]+)`", " ".join(cells)))


def system_call_numbers():
    macros = run([program("gcc"), "-E", "-dM", "-"], stdin="#include <sys/syscall.h>").stdout
    values = dict(re.findall(r"#define __NR(\w+) (?:__NR)?(\w+)", macros))
    return {name[1:]: values.get(value, value) for name, value in values.items() if name[0] == "_"}


def wait_until(condition, timeout=TIME_LIMIT):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise subprocess.TimeoutExpired("wait_until", timeout)
        time.sleep(0.02)
    return value
