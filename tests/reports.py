"""Makes JSON reports, for tests of the formats and commands that need exact or odd input."""
import json
import re
from pathlib import Path

from harness import HEAPJAM, run

MS = 10**6
SECOND = 10**9
MIB = 2**20
MODULE = {"path": "/opt/shop/server", "build_id": "00112233445566778899aabbccddeeff00112233"}
BLIND = {"name": "mimalloc", "coverage": "none", "note": "this allocator has no probe"}
TWO_ALLOCATORS = [
    {"name": "glibc", "label": "glibc", "version": "2.36", "coverage": "full"},
    {"name": "jemalloc", "label": "jemalloc in libarrow.so", "version": "5.3.0-0-g54eaed1d8b56",
     "coverage": "full", "count": 100, "wait_ns": 10000}]

# Each of these would end a string, an element, a frame or a line somewhere, or act on a terminal.
HOSTILE = ("a\"b'c\\d</script><script>document.title='owned'</script><!--<img src=x>&amp;"
           "{{data}}%s%n;e\nf\r\x1b]0;owned\x07\x1b[2J\x9b31m\u202e\u2028\x7f 99")
UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\u2028]")


def frame(function, **fields):
    return {"function": function, "symbol": function, "file": "shop.c", "line": 10,
            "inlined": False, "module": MODULE["path"], "offset": 4096, **fields}


def stack(frames, count, wait_ns=None, operation="malloc", **fields):
    """Frames are innermost first: a list of frames, or names with spaces between them."""
    wait_ns = count * 1000 if wait_ns is None else wait_ns
    if isinstance(frames, str):
        frames = [frame(name) for name in frames.split()]
    return {"count": count, "wait_ns": wait_ns, "max_wait_ns": wait_ns // count,
            "truncated": False, "operation": operation, "frames": frames,
            "size_classes": [{"min": 1025, "max": 2048, "count": count}], **fields}


def call(frames, count, time_ns, released_bytes=0, name="madvise"):
    """A stack whose free made system calls."""
    return stack(frames, count, time_ns, "free", call=name, released_bytes=released_bytes,
                 size_classes=[])


def kernel(*stacks, unattributed=0):
    """The members for write_report(). The process faults in again all that it has released, which
    takes as long as the calls do. A call without a stack is an munmap of 4 KiB that takes 500 ns.
    """
    stackless = [call("", unattributed, 500 * unattributed, 4096 * unattributed, "munmap")
                 ] if unattributed else []
    calls = [{"call": s["call"], "count": s["count"], "time_ns": s["wait_ns"],
              "released_bytes": s["released_bytes"]} for s in [*stacks, *stackless]]
    totals = {key: sum(c[key] for c in calls) for key in ("count", "time_ns", "released_bytes")}
    return {"kernel_stacks": stacks,
            "kernel": {**totals, "calls": calls, "measured": True, "peak_resident_bytes": MIB,
                       "minor_faults": (MIB + totals["released_bytes"]) // 4096,
                       "system_ns": 2 * totals["time_ns"], "unattributed_count": unattributed,
                       "unattributed_ns": 500 * unattributed}}


def costly_kernel(scale=1, **options):
    """Severe in a run of a second. It has 1,000 calls with a stack, times the scale."""
    return kernel(call("trim main", 900 * scale, 150_000_000 * scale, 900 * MIB * scale),
                  call("grow main", 100 * scale, 50_000_000 * scale, name="mmap"), **options)


def cheap_kernel():
    return kernel(call("grow main", 5, 5000, name="mmap"))


def sampled(frames, samples, operation="malloc", longest_ns=0):
    """A stack of CPU samples, each of 4 ms."""
    return stack(frames, samples, samples * 4 * MS, operation, max_wait_ns=longest_ns)


def cpu(*stacks, **fields):
    """The members for write_report()."""
    return {"cpu_stacks": stacks,
            "cpu": {"measured": True, "samples": sum(s["count"] for s in stacks),
                    "time_ns": sum(s["wait_ns"] for s in stacks), **fields}}


def write_report(path, stacks, seconds=1, unattributed=0, unfinished=0, command="server", **fields):
    """A wait without a stack takes 500 ns."""
    totals = {"count": sum(s["count"] for s in stacks) + unattributed,
              "wait_ns": sum(s["wait_ns"] for s in stacks) + 500 * unattributed,
              "max_wait_ns": max((s["max_wait_ns"] for s in stacks), default=0),
              "unattributed_count": unattributed, "unattributed_ns": 500 * unattributed,
              "unfinished_count": unfinished}
    report = {"format": "heapjam-report", "version": 1,
              "processes": [{"pid": 42, "command": [command], "threads": 4, "ending": "exit",
                             "duration_ns": int(seconds * SECOND)}],
              "modules": [MODULE], "allocator": {"name": "glibc", "coverage": "full"},
              "totals": totals, "stacks": stacks, "size_classes": [], "holders": [], "locks": [],
              "findings": [], **fields}
    Path(path).write_text(json.dumps(report))
    return path


def write_hostile_report(path):
    """Every string is hostile. It has 3 waits, of one stack, and system calls that matter."""
    frames = [frame(HOSTILE, file=HOSTILE, module=HOSTILE), frame(None, file=None, module=HOSTILE)]
    waits = {"name": HOSTILE, "count": 3, "wait_ns": 3000, "threads": 2, "allocator": HOSTILE}
    listed = {"name": HOSTILE, "label": HOSTILE, "version": HOSTILE, "coverage": "full"}
    line = HOSTILE.replace("\n", "")
    return write_report(
        path, [stack(frames, 3, SECOND, HOSTILE, allocator=HOSTILE)], command=HOSTILE,
        holders=[stack(frames, 1, operation=HOSTILE)], locks=[waits], threads=[waits],
        modules=[{"path": HOSTILE, "build_id": HOSTILE}], remarks=[HOSTILE],
        allocator={"name": HOSTILE, "version": HOSTILE, "coverage": "partial", "note": HOSTILE},
        allocators=[listed, TWO_ALLOCATORS[0]],
        findings=[{"id": HOSTILE, "text": HOSTILE, "memory": HOSTILE, "allocator": HOSTILE,
                   "environment": {line.replace("=", ""): line}}],
        **kernel(call(frames, 1000, SECOND // 5, 900 * MIB, HOSTILE)))


def heapjam(*arguments, **options):
    """The stdout of a heapjam command that has to succeed, with its line ends as they are."""
    result = run([HEAPJAM, *arguments], encoding=None, errors=None, **options)
    assert result.status == 0, result.stderr
    return result.stdout.decode()


def words(*arguments):
    return " ".join(heapjam(*arguments).split())


def made_snapshot(path, seconds, count, **process):
    return write_report(path, [stack("work main", count, count * MS)], processes=[
        {"pid": 42, "command": ["server"], "threads": 4, "ending": "running", "host": "a",
         "start_realtime_ns": 1_700_000_000 * SECOND, "duration_ns": seconds * SECOND, **process}])
