"""Hundreds of waiting threads, and a wait that a fork copies."""
import contextlib
import mmap
import os
import struct
from pathlib import Path

import pytest

from harness import (CPU, HEAPJAM, LIBRARY, host, in_namespaces, read_json, report_of, run, started,
                     waits_in, waits_of_crowd, wait_until)

CAPTURE_ONLY = {"HEAPJAM_CAPTURE": "capture", "HEAPJAM_LOG": "off"}
SECTION_PROCESS, SECTION_LANES = 0, 1
RESERVED_BYTES_OFFSET = 6336
OWN_LANES = 255


def section_of(data, tag):
    """The bytes in an item, the offset and the number of items."""
    [section_count] = struct.unpack_from("<I", data, 12)
    sections = struct.iter_unpack("<IIQQ", data[24:24 + 24 * section_count])
    return next(row[1:] for row in sections if row[0] == tag)


def latest_moments_of_lanes(path):
    """A lane whose latest moment is 0 is unused. The first is the shared one."""
    data = Path(path).read_bytes()
    item_bytes, offset, items = section_of(data, SECTION_LANES)
    return [struct.unpack_from("<Q", data, offset + i * item_bytes)[0] for i in range(items)]


@contextlib.contextmanager
def stuck_crowd(threads, allocator):
    """Gives the live capture's memory, and the offset of its process."""
    with started([host("stuck_crowd"), threads], allocator, [LIBRARY], CAPTURE_ONLY) as process:
        assert process.stdout.readline() == "ok\n"
        wait_until(lambda: report_of("capture")["totals"]["unfinished_count"] == threads)
        with open("capture", "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
            yield data, section_of(data, SECTION_PROCESS)[1]


@pytest.mark.parametrize("threads", [64, 256])
def test_each_thread_of_a_crowd_records_in_a_lane_of_its_own(allocator, threads):
    # The main thread and the holder record too.
    result = run([host("crowd"), threads - 2], allocator, [LIBRARY], CAPTURE_ONLY)
    assert result.status == 0, result.stderr
    shared, *others = latest_moments_of_lanes("capture")
    assert not shared
    assert sum(map(bool, others)) == min(threads, OWN_LANES)
    assert waits_of_crowd(report_of("capture")) >= threads - 1


def test_threads_that_need_the_same_page_pay_for_it_once(allocator):
    with stuck_crowd(900, allocator) as (data, process):
        [reserved] = struct.unpack_from("<Q", data, process + RESERVED_BYTES_OFFSET)
        assert 0 < reserved <= os.stat("capture").st_blocks * 512


def test_unfinished_time_does_not_overflow(allocator):
    """A reader in another time namespace goes by the date of the start, which is set back here."""
    threads, ahead_seconds = 200, 1000 * 3600
    ahead = in_namespaces("--time", "--fork")
    with stuck_crowd(threads, allocator) as (data, process):
        [start_ns] = struct.unpack_from("<Q", data, process)
        struct.pack_into("<Q", data, process, start_ns - ahead_seconds * 10**9)
        result = run([*ahead, HEAPJAM, "report", "--format", "json", "-o", "out.json", "capture"])
    assert result.status == 0, result.stderr
    totals = read_json("out.json")["totals"]
    assert totals["unfinished_count"] == threads
    assert totals["unfinished_ns"] == pytest.approx(threads * ahead_seconds * 1e9, rel=0.001)


@pytest.mark.parametrize("child", ["exit", "allocate", "thread"])
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "scudo"])
def test_a_wait_inside_fork_counts_only_in_the_parent(allocator, child):
    if (allocator, CPU) == ("tcmalloc", "aarch64"):
        pytest.skip("gperftools 2.10 finds no pthread_atfork() on this CPU, so fork() never waits")
    result = run([host("waiting_fork"), child], allocator, [LIBRARY],
                 {"HEAPJAM_CAPTURE": "capture.%p", "HEAPJAM_LOG": "off"})
    assert result.status == 0, result.stderr

    def assert_has_only_a_wait_in(function, report):
        assert waits_in(report, function) == report["totals"]["count"] == 1
        assert report["totals"]["unfinished_count"] == 0

    assert_has_only_a_wait_in("wait_in_fork", report_of(f"capture.{result.pid}"))
    childs_capture = Path(f"capture.{int(result.stdout)}")
    if child == "thread":
        assert_has_only_a_wait_in("wait_in_child", report_of(childs_capture))
    else:
        assert not childs_capture.exists()
