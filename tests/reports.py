"""Makes JSON reports, for tests of the formats and commands that need exact or odd input."""
import json
import re
from pathlib import Path

from harness import HEAPJAM, run

SECOND = 10**9
MODULE = {"path": "/opt/shop/server", "build_id": "00112233445566778899aabbccddeeff00112233"}
BLIND = {"name": "mimalloc", "coverage": "none", "note": "this allocator has no probe"}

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
    """Every string is hostile. It has 3 waits, of one stack."""
    frames = [frame(HOSTILE, file=HOSTILE, module=HOSTILE), frame(None, file=None, module=HOSTILE)]
    waits = {"name": HOSTILE, "count": 3, "wait_ns": 3000, "threads": 2}
    return write_report(
        path, [stack(frames, 3, operation=HOSTILE)], command=HOSTILE,
        holders=[stack(frames, 1, operation=HOSTILE)], locks=[waits], threads=[waits],
        modules=[{"path": HOSTILE, "build_id": HOSTILE}], remarks=[HOSTILE],
        allocator={"name": HOSTILE, "version": HOSTILE, "coverage": "partial", "note": HOSTILE},
        findings=[{"id": HOSTILE, "text": HOSTILE}])


def heapjam(*arguments, **options):
    """The stdout of a heapjam command that has to succeed, with its line ends as they are."""
    result = run([HEAPJAM, *arguments], encoding=None, errors=None, **options)
    assert result.status == 0, result.stderr
    return result.stdout.decode()
