"""The HEAPJAM_ variables, and what is printed and written without them."""
import gzip
import os
import re
import shutil
import socket
from pathlib import Path

import pytest

from harness import HEAPJAM, LIBRARY, functions, host, run, trace


def run_with(command, **settings):
    env = {f"HEAPJAM_{name}": value for name, value in settings.items()}
    result = run(command, preload=[LIBRARY], env=env)
    assert result.status == 0, result.stderr
    return result


def ranks_in(text):
    """How many stacks of waiters a text report shows."""
    return len(set(re.findall(r"^#(\d+) ", text, re.MULTILINE)))


def many_stacks():
    """16 stacks with one wait, hot() with five, and slow() with a long one."""
    return [host("many_stacks"), 16, 4, 5, 300]


def test_by_default_stderr_has_three_stacks_and_the_log_has_ten():
    result = run_with(many_stacks())
    [log] = Path().iterdir()
    assert log.name == f"heapjam.many_stacks.{result.pid}.log"
    assert log.name in result.stderr
    assert (ranks_in(result.stderr), ranks_in(log.read_text())) == (3, 10)
    assert result.stdout.strip().isdigit()


@pytest.mark.parametrize("value, shown", [("1", 1), (" 12 ", 12)])
def test_top_applies_to_stderr_and_the_log(value, shown):
    result = run_with(many_stacks(), TOP=value, LOG="log")
    assert ranks_in(result.stderr) == ranks_in(Path("log").read_text()) == shown


def test_top_leaves_other_formats_complete():
    assert len(trace(many_stacks(), env={"HEAPJAM_TOP": 1}).report["stacks"]) == 18


@pytest.mark.parametrize("value, key", [("", "count"), ("count", "count"), (" Wait ", "wait_ns")])
def test_sort_ranks_by_count_or_by_time(value, key):
    stacks = trace(many_stacks(), env={"HEAPJAM_SORT": value}).report["stacks"]
    ranking = [stack[key] for stack in stacks]
    assert ranking == sorted(ranking, reverse=True)


@pytest.mark.parametrize("value, frames", [("", 64), ("1", 1), ("5", 5), ("256", 256)])
def test_depth_keeps_the_innermost_frames(value, frames):
    [stack] = trace([host("many_stacks"), 1, 300], env={"HEAPJAM_DEPTH": value}).report["stacks"]
    assert functions(stack) == ["descend"] * frames
    assert stack["truncated"]


def test_unwind_fp_loads_no_libunwind():
    def loads_libunwind(unwind):
        return "libunwind" in trace([host("starting"), "print-mappings"],
                                    env={"HEAPJAM_UNWIND": unwind}).stdout

    assert loads_libunwind("auto")
    assert not loads_libunwind(" FP ")


def format_of(path):
    data = Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        return "pprof" if b"contentions" in gzip.decompress(data) else None
    for start, name in [(b"heapjam:", "text"), (b"{", "json"), (b"<", "html")]:
        if data.startswith(start):
            return name
    return "folded" if re.fullmatch(rb".*main;wait_often;wait_in_malloc.* \d+\n", data) else None


@pytest.mark.parametrize("log, value, expected", [
    ("out", "", "text"),
    ("out.json", "", "json"),
    ("out.folded", "", "folded"),
    ("out.pprof", "", "pprof"),
    ("out.pb.gz", "", "pprof"),
    ("out.html", "", "html"),
    ("out.json", "text", "text"),
    ("out", " JSON ", "json"),
    ("out", "folded", "folded"),
    ("out", "pprof", "pprof"),
    ("out", "html", "html"),
])
def test_format_comes_from_the_setting_or_else_the_logs_ending(log, value, expected):
    result = run_with([host("forced")], LOG=log, FORMAT=value, TOP=1)
    assert format_of(log) == expected
    assert ranks_in(result.stderr) == 1


@pytest.mark.parametrize("setting", ["LOG", "CAPTURE"])
def test_paths_expand_their_patterns_and_keep_case_and_spaces(setting):
    result = run_with([host("forced")], **{"LOG": "off", setting: " A%e-%p-%h-%%p "})
    assert os.listdir() == [f" Aforced-{result.pid}-{socket.gethostname()}-%p "]


def test_log_off_writes_nothing():
    result = run_with([host("forced")], LOG="off")
    assert "7 waits" in result.stderr
    assert os.listdir() == []


def test_the_log_can_go_to_stderr():
    result = run_with(many_stacks(), LOG="/dev/stderr", QUIET=1)
    assert ranks_in(result.stderr) == 10
    assert os.listdir() == []


@pytest.mark.parametrize("value, quiet", [("0", False), ("", False), (" 1", True)])
def test_quiet_silences_stderr_but_not_the_log(value, quiet):
    result = trace([host("forced")], env={"HEAPJAM_QUIET": value})
    assert (result.stderr == "") == quiet
    assert result.report["totals"]["count"] == 7


@pytest.mark.parametrize("setting", ["LOG", "CAPTURE"])
def test_a_path_that_cannot_be_written_is_an_error_even_when_quiet(setting):
    result = run_with([host("forced")], QUIET=1, **{setting: "missing/file"})
    assert "missing/file" in result.stderr
    assert "No such file" in result.stderr


@pytest.mark.parametrize("name, value, allowed", [
    ("TOP", "0", "1"),
    ("TOP", "-3", "1"),
    ("TOP", "3x", "1"),
    ("TOP", "99999999999999999999999", "1"),
    ("DEPTH", "0", "256"),
    ("DEPTH", "257", "256"),
    ("DEPTH", "4294967297", "256"),
    ("FORMAT", "xml", "folded"),
    ("SORT", "time", "wait"),
    ("SORT", "two\nlines", "wait"),
    pytest.param("SORT", "x" * 10000, "wait", id="SORT-long"),
    ("UNWIND", "dwarf", "fp"),
    ("QUIET", "maybe", "1"),
    ("LOG", "out.%q", "%p"),
    ("LOG", "/dev/stdout", "stdout"),
    ("CAPTURE", "out.%", "%p"),
    ("DEPHT", "5", "DEPTH"),
])
def test_a_bad_setting_gets_one_line_and_the_default(name, value, allowed):
    result = run_with([host("forced")], **{name: value})
    complaint, heading = result.stderr.splitlines()[:2]
    assert f"HEAPJAM_{name}" in complaint and allowed in complaint
    assert heading.startswith("heapjam: forced")
    assert os.listdir() == [f"heapjam.forced.{result.pid}.log"]
    assert "wait_often" in Path(os.listdir()[0]).read_text()


def test_a_process_without_threads_prints_and_writes_nothing(allocator):
    result = run(["sh", "-c", "ls; /bin/echo a | cat; exec true"], allocator, [LIBRARY],
                 {"HEAPJAM_LOG": "log", "HEAPJAM_CAPTURE": "capture"})
    assert (result.status, result.stdout, result.stderr) == (0, "a\n", "")
    assert os.listdir() == []


def test_a_process_without_threads_still_reports_a_bad_setting():
    [line] = run_with(["true"], SORT="time").stderr.splitlines()
    assert "HEAPJAM_SORT" in line


def test_a_threaded_process_without_waits_is_brief_and_logs_only_on_request():
    assert len(run_with([host("forced"), 0]).stderr.splitlines()) <= 3
    assert os.listdir() == []
    assert trace([host("forced"), 0]).report["totals"]["count"] == 0


def test_the_report_describes_the_process():
    result = trace([host("forced"), 2, 30, "two words"], env={"HEAPJAM_ARGUMENTS": 1})
    [process] = result.report["processes"]
    assert process["pid"] == result.pid
    assert process["command"] == [str(host("forced")), "2", "30", "two words"]
    assert process["threads"] == 2
    assert process["duration_ns"] >= result.report["totals"]["wait_ns"] >= 48e6


def test_the_reporter_is_found_beside_a_linked_library(tmp_path):
    (tmp_path / "real").mkdir()
    for file in (LIBRARY, HEAPJAM):
        shutil.copy(file, "real")
    Path("link.so").symlink_to(f"real/{LIBRARY.name}")
    assert trace([host("forced")], preload=["./link.so"]).report["totals"]["count"] == 7


def test_a_very_long_command_line_is_cut():
    [process] = trace([host("forced"), 1, 0, *["x" * 1000] * 100],
                      env={"HEAPJAM_ARGUMENTS": 1}).report["processes"]
    assert process["command"][:4] == [str(host("forced")), "1", "0", "x" * 1000]


@pytest.mark.parametrize("log, added", [("", []), ("log.%p", []), ("log", ["HEAPJAM_RUN"])])
def test_the_environment_gains_a_run_id_only_where_names_could_clash(log, added):
    def names(preload):
        lines = run(["env", "-0"], preload=preload, env={"HEAPJAM_LOG": log}).stdout.split("\0")
        return {line.split("=")[0] for line in lines}

    assert names([LIBRARY]) ^ names([]) == {"LD_PRELOAD", *added}
