"""The folded and pprof formats. The real pprof reads the profiles."""
import gzip
import re
from pathlib import Path

import pytest

from harness import HEAPJAM, LIBRARY, WITH_STACKS, host, program, run, trace
from reports import (BLIND, MIB, MODULE, TWO_ALLOCATORS, UNSAFE, cheap_kernel, costly_kernel,
                     frame, heapjam, stack, write_hostile_report, write_report)


def folded(*arguments):
    lines = heapjam("report", "--format", "folded", *arguments).split("\n")
    assert lines.pop() == ""
    weights = {frames: int(weight) for frames, weight in (line.rsplit(" ", 1) for line in lines)}
    assert len(weights) == len(lines)
    return weights


def pprof(*arguments):
    result = run([program("go"), "tool", "pprof", *arguments], timeout=300)
    assert result.status == 0, result.stderr
    return result.stdout


def profile_of(report, *arguments):
    heapjam("report", "-o", "out.pb.gz", *arguments, report)
    return "out.pb.gz"


def samples(profile):
    """Each sample's count, time, operation and size class."""
    found = re.findall(r"^ *(\d+) +(\d+): .*\n *operation:\[(.*)\] size_class:\[(.*)\]",
                       pprof("-raw", profile), re.MULTILINE)
    return sorted((int(count), int(ns), *labels) for count, ns, *labels in found)


def total(profile, sample_type, *arguments):
    """The sum of the samples that the arguments leave, in the type's own unit."""
    unit = {"delay": "ns", "kernel_time": "ns", "released": "B"}.get(sample_type, "minimum")
    top = pprof("-top", "-nodefraction=0", f"-sample_index={sample_type}", f"-unit={unit}",
                *arguments, profile)
    return int(re.search(r"accounting for (\d+)", top)[1])


def test_folded_runs_from_the_root_and_joins_lines_of_one_function():
    write_report("in.json", [
        stack([frame("parse", line=1), frame("main")], 5, wait_ns=10),
        stack([frame("parse", line=2), frame("main")], 2, wait_ns=20),
        stack([frame(None, file=None, line=None, offset=0x1a2b)], 1, 400, "free", truncated=True),
    ], unattributed=3)
    assert folded("in.json") == {
        "main;parse;malloc": 7, "[truncated];server+0x1a2b;free": 1, "[no stack]": 3}
    assert folded("--sort", "wait", "in.json") == {
        "main;parse;malloc": 30, "[truncated];server+0x1a2b;free": 400, "[no stack]": 1500}


def test_folded_keeps_hostile_names_within_their_frames():
    weights = folded(write_hostile_report("in.json"))
    assert not UNSAFE.search("".join(weights))
    lines = [frames for frames, weight in weights.items() if weight]
    assert [(weights[frames], frames.count(";")) for frames in lines] == [(3, 2), (1000, 4)]
    for frames in lines:
        assert not re.search(r"\s\d+$", frames), "flamegraph.pl would read two weights"


def test_folded_has_system_calls_that_matter_under_a_root_of_their_own():
    write_report("in.json", [stack("parse main", 5, 70)], **costly_kernel(unattributed=2))
    lines = ["main;parse;malloc", "[system calls];main;trim;free;madvise",
             "[system calls];main;grow;free;mmap", "[system calls];[no stack]"]
    assert folded("in.json") == dict(zip(lines, [5, 900, 100, 2]))
    assert folded("--sort", "wait", "in.json") == dict(zip(lines, [70, 15e7, 5e7, 1000]))


def test_folded_has_only_waits_while_the_system_calls_are_negligible():
    write_report("in.json", [stack("parse main", 5)], **cheap_kernel())
    assert folded("in.json") == {"main;parse;malloc": 5}


@pytest.mark.parametrize("fields, caveat", [({"allocator": BLIND}, BLIND["note"]),
                                            ({"unfinished": 2}, "2 waits")])
def test_what_was_not_seen_is_said_in_the_file_and_on_stderr(fields, caveat):
    write_report("in.json", [], **fields)
    [(line, weight)] = folded("in.json").items()
    assert caveat in line and weight == 0
    assert caveat in pprof("-comments", profile_of("in.json"))
    for name in "out.folded", "out.pprof":
        assert caveat in run([HEAPJAM, "report", "-o", name, "in.json"]).stderr


def test_pprof_has_types_labels_mappings_and_inlined_lines():
    frames = [frame("grow", line=5, inlined=True, offset=0x20), frame("push", line=9, offset=0x20),
              frame("shop::run()", symbol="_ZN4shop3runEv", line=30, offset=0x40)]
    classes = [{"min": 1, "max": 16, "count": 1, "wait_ns": 90},
               {"min": 1025, "max": 2048, "count": 3, "wait_ns": 10}]
    write_report("in.json", [stack(frames, 4, 100, "new", size_classes=classes)], 2, unattributed=5)
    raw = pprof("-raw", profile_of("in.json"))
    assert "contentions/count[dflt] delay/nanoseconds\n" in raw and "Duration: 2s" in raw
    assert re.search(r"0x20 M=1 grow shop.c:5\b.*\n +push shop.c:9\b", raw)
    assert re.search(r"0x40 M=1 shop::run\(\) shop.c:30\b.*_ZN4shop3runEv", raw)
    assert f"{MODULE['path']} {MODULE['build_id']} [FN][FL][LN][IN]" in raw
    assert samples("out.pb.gz") == [(1, 90, "new", "1-16 B"), (3, 10, "new", "1-2 KiB"),
                                    (5, 2500, "unknown", "unknown size")]
    assert "Type: delay" in pprof("-top", profile_of("in.json", "--sort", "wait"))


@pytest.mark.parametrize("classes", [
    [], [{"count": 3}], [{"count": 3}, {"count": 4}], [{"count": 50, "wait_ns": 10**6}],
    [{"count": 3, "wait_ns": 10**6}, {"count": 1, "wait_ns": 1}]])
def test_pprof_totals_are_the_stacks_whatever_their_classes_say(classes):
    classes = [{"min": 16 * i + 1, "max": 16 * i + 16, **c} for i, c in enumerate(classes)]
    write_report("in.json", [stack("f", 7, 1000, size_classes=classes)])
    found = samples(profile_of("in.json"))
    assert (sum(s[0] for s in found), sum(s[1] for s in found)) == (7, 1000)


def test_pprof_keeps_system_calls_apart_from_waits():
    write_report("in.json", [stack("parse main", 5, 70)], **costly_kernel(unattributed=2))
    profile = profile_of("in.json")
    assert ("contentions/count[dflt] delay/nanoseconds kernel_calls/count kernel_time/nanoseconds "
            "released/bytes\n") in pprof("-raw", profile)
    expected = {"contentions": 5, "delay": 70, "kernel_calls": 1002, "kernel_time": 200_001_000,
                "released": 900 * MIB + 8192}
    assert {name: total(profile, name) for name in expected} == expected
    assert total(profile, "kernel_calls", "-tagfocus=system_call=madvise") == 900
    assert "trim" not in pprof("-top", profile)
    assert "kernel_time" in pprof("-comments", profile)


def test_pprof_names_the_allocator_only_if_there_are_several():
    stacks = [stack("f", 3, allocator="glibc"), stack("g", 4, allocator="jemalloc in libarrow.so")]
    profile = profile_of(write_report("in.json", stacks, allocators=TWO_ALLOCATORS))
    assert total(profile, "contentions", "-tagfocus=allocator=libarrow") == 4
    assert "allocator:" not in pprof("-raw", profile_of(write_report("in.json", stacks[:1])))


def test_real_run_has_the_same_system_calls_in_pprof_and_folded():
    kernel = trace([host("trimming_loop"), 100]).report["kernel"]
    lines = folded("report.json")
    assert sum(n for line, n in lines.items() if line.startswith("[system calls];")
               ) == kernel["count"]
    assert [n for line, n in lines.items() if line.endswith(";empty_heap;free;madvise")] == [100]
    profile = profile_of("report.json")
    assert total(profile, "kernel_calls") == kernel["count"]
    assert total(profile, "released") == kernel["released_bytes"]


def test_pprof_prints_hostile_names_inertly():
    profile = profile_of(write_hostile_report("in.json"))
    assert b"\x1b]0;" not in gzip.decompress(Path(profile).read_bytes())
    raw = pprof("-raw", profile)
    assert "\\x1b]0;owned" in raw and not UNSAFE.search(raw)


def test_real_run_has_the_same_waits_in_pprof_and_folded(allocator):
    totals = trace([host("forced"), 7], allocator).report["totals"]
    assert sum(folded("report.json").values()) == totals["count"]
    assert sum(folded("--sort", "wait", "report.json").values()) == totals["wait_ns"]
    top = pprof("-top", "-cum", profile_of("report.json"))
    assert top.startswith("File: forced\n") and f"of {totals['count']} total" in top
    assert re.search(r"^ *7 .* wait_in_malloc$", top, re.MULTILINE)


@pytest.mark.parametrize("name", ["text", "json", "folded", "pprof", "html"])
def test_hostile_bytes_in_a_real_program_stay_text(name):
    """The file's name is also that of the command, the module and the main thread."""
    hostile = "<b>;\x1b[2J\n\udcff\udc9b"
    assert run([program("objcopy"), "--strip-debug", "--redefine-sym", f"wait_in_malloc={hostile}f",
                host("forced"), hostile]).status == 0
    result = run([f"./{hostile}"], preload=[LIBRARY],
                 env={"HEAPJAM_LOG": "log", "HEAPJAM_FORMAT": name, **WITH_STACKS})
    assert "\\x1b[2J\\x0a\ufffd\ufffdf" in result.stderr and not UNSAFE.search(result.stderr)
    log = pprof("-raw", "log") if name == "pprof" else Path("log").read_bytes().decode()
    assert re.search(r"\[2J\\(\\?x0a|n)(\ufffd|\\uFFFD){2}f", log) and not UNSAFE.search(log)
    assert name != "html" or "<b>;" not in log


@pytest.mark.parametrize("settings, start", [
    ({"HEAPJAM_LOG": "log.html"}, b"<!DOCTYPE html>"),
    ({"HEAPJAM_LOG": "log.pb.gz"}, b"\x1f\x8b"),
    ({"HEAPJAM_LOG": "log.pprof"}, b"\x1f\x8b"),
    ({"HEAPJAM_LOG": "log.folded"}, b"_start;"),
    ({"HEAPJAM_LOG": "log.json", "HEAPJAM_FORMAT": "folded"}, b"_start;"),
])
def test_library_writes_each_format(settings, start):
    result = run([host("forced")], preload=[LIBRARY], env=settings)
    assert result.status == 0 and settings["HEAPJAM_LOG"] in result.stderr
    assert Path(settings["HEAPJAM_LOG"]).read_bytes().startswith(start)
