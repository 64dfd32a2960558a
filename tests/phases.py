"""Drives tests/hosts/phases.c, a live host that waits when it is told to."""
import contextlib
import os
import shutil
from pathlib import Path

from harness import (HEAPJAM, LIBRARY, host, read_json, report_of, started, system_call_of,
                     wait_until)
from reports import heapjam

CAPTURE = "live.capture"
SETTINGS = {"HEAPJAM_CAPTURE": CAPTURE, "HEAPJAM_LOG": "off", "HEAPJAM_QUIET": "1"}


@contextlib.contextmanager
def live_host(allocator="glibc", prefix=(), env=None, preload=(LIBRARY,)):
    with started([*prefix, host("phases")], allocator, preload,
                 {**SETTINGS, **(env or {})}) as process:
        assert process.stdout.readline() == "ok\n", process.stderr.read()
        yield process


def tell(process, line, answers=True):
    process.stdin.write(line + "\n")
    process.stdin.flush()
    assert not answers or process.stdout.readline() == "ok\n"


def snapshot(path):
    heapjam("report", "-o", path, CAPTURE)
    return read_json(path)


@contextlib.contextmanager
def following(*arguments, **options):
    """Starts `heapjam report` on the live capture, and waits until it has its first reading."""
    def is_waiting():
        return process.poll() is not None or system_call_of(process.pid)[0] == "rt_sigtimedwait"

    with started([HEAPJAM, "report", *arguments, CAPTURE], **options) as process:
        wait_until(is_waiting)
        yield process


def window(earlier, later):
    return report_of("--base", earlier, later)


def end_somehow(live, how):
    {"exit": live.stdin.close, "kill": live.kill, "exec": lambda: tell(live, "x", answers=False),
     "remove": Path(CAPTURE).unlink,
     "replace": lambda: os.rename(shutil.copy("/dev/null", "other"), CAPTURE)}[how]()


ENDINGS = [("exit", "process ended"), ("kill", "process ended"), ("exec", "another program"),
           ("remove", "was removed"), ("replace", "was replaced")]
