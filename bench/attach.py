"""How long `heapjam attach` holds up a host with many threads."""

import subprocess
import time
from functools import partial

from measure import (BUILD, JEMALLOC, environment, interleave, preload, program, row, run, spread,
                     table)

THREADS = 100
SECONDS = 0.2


def longest_pause_ms(allocator: str, attachments: int) -> float:
    """During the last of so many attachments to a new process, or as long with none."""
    with subprocess.Popen([program("watched"), str(THREADS)], env=environment(preload(allocator)),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as host:
        def since_last() -> float:
            assert host.stdin and host.stdout
            host.stdin.write(b"\n")
            return int(host.stdout.readline()) / 1e6

        since_last()
        time.sleep(SECONDS)
        for _ in range(max(attachments, 1)):
            since_last()
            if attachments:
                run([str(BUILD / "heapjam"), "attach", "--seconds", str(SECONDS), "-o", "off",
                     str(host.pid)], {})
            else:
                time.sleep(SECONDS)
        return since_last()


def attach(rounds: int) -> None:
    cases = {"Not attached to": 0, "A first attachment": 1, "A later one": 2}
    table(f"The longest pause of any of {THREADS} threads", "Allocator", *cases)
    for name, allocator in ("glibc", ""), ("jemalloc", JEMALLOC):
        pauses = interleave({case: partial(longest_pause_ms, allocator, count)
                             for case, count in cases.items()}, 3 * rounds)
        row(name, *[f"{spread(each, 1, ' ms')}, at most {max(each):.1f}"
                    for each in pauses.values()])
