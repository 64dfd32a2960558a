"""Where `heapjam report` and the report at exit write, and what they do when they can't."""
import gzip
import json
import os
import re
from pathlib import Path

import pytest

from harness import HEAPJAM, LIBRARY, host, program, read_json, report_of, run, waits_in
from reports import heapjam, stack, write_report


@pytest.fixture
def source():
    return write_report("in.json", [stack("often main", 9, wait_ns=10), stack("slow main", 1)])


@pytest.fixture
def capture():
    run([host("forced"), 7], preload=[LIBRARY], env={"HEAPJAM_CAPTURE": "in.capture"})
    return "in.capture"


@pytest.mark.parametrize("arguments, start", [
    (["-o", "out.json"], b"{"), (["-o", "out.folded"], b"main;"),
    (["-o", "out.pprof"], b"\x1f\x8b"), (["-o", "out.pb.gz"], b"\x1f\x8b"),
    (["-o", "out.HTML"], b"<!DOC"), (["-o", "out"], b"heapjam:"),
    (["-o", "out.html", "--format", "JSON"], b"{")])
def test_format_comes_from_the_option_or_else_the_ending(source, arguments, start):
    assert heapjam("report", source, *arguments) == ""
    assert Path(arguments[1]).read_bytes().startswith(start)


def test_sort_and_top_choose_the_stacks_in_text(source):
    for key, first in ("count", "often"), ("wait", "slow"):
        text = heapjam("report", "--top", "1", "--sort", key, source)
        assert re.findall(r"^#\d.*\n +(\w+)", text, re.MULTILINE) == [first]
    assert len(json.loads(heapjam("report", "--top", "1", "-f", "json", source))["stacks"]) == 2


def test_captures_reports_and_standard_input_merge(source, capture):
    merged = json.loads(heapjam("report", "-f", "json", "-o", "-", capture, "-", source,
                                stdin=Path(source).read_bytes()))
    assert (waits_in(merged, "wait_in_malloc"), waits_in(merged, "often")) == (7, 18)


@pytest.mark.parametrize("make_alias", [None, os.symlink, os.link])
def test_output_never_destroys_an_input(source, make_alias):
    content = Path(source).read_bytes()
    if make_alias:
        make_alias(source, "alias.json")
    result = run([HEAPJAM, "report", "-o", "alias.json" if make_alias else "./in.json", source])
    assert result.status == 2 and "destroy the input in.json" in result.stderr
    assert Path(source).read_bytes() == content


def test_output_never_destroys_a_capture(source, capture):
    result = run([HEAPJAM, "report", "-o", capture, source])
    assert result.status == 1 and "is a capture" in result.stderr
    assert waits_in(report_of(capture), "wait_in_malloc") == 7


@pytest.mark.parametrize("prefix, more, cause", [
    ([], ["missing.json"], "missing.json"), (["prlimit", "--fsize=100"], [], "too large")])
def test_failure_leaves_the_old_file_and_no_draft(source, prefix, more, cause):
    Path("out.html").write_text("old")
    result = run([*prefix, HEAPJAM, "report", "-o", "out.html", source, *more])
    assert result.status == 1 and cause in result.stderr
    assert Path("out.html").read_text() == "old" and sorted(os.listdir()) == [source, "out.html"]


def test_replacing_keeps_the_link_and_the_permissions(source):
    Path("real.json").write_text("old")
    Path("real.json").chmod(0o600)
    Path("link.json").symlink_to("real.json")
    heapjam("report", "-o", "link.json", source)
    assert read_json("real.json")["totals"]["count"] == 10
    assert Path("link.json").is_symlink() and Path("real.json").stat().st_mode & 0o777 == 0o600


def test_output_to_dev_stdout_appends_where_the_shell_does(source):
    Path("all").write_text("old\n")
    with open("all", "a") as out:
        run([HEAPJAM, "report", "-f", "folded", "-o", "/dev/stdout", source], stdout=out)
    assert Path("all").read_text().startswith("old\nmain;often;malloc 9\n")


@pytest.mark.parametrize("path, cause", [("/dev/full", "No space left"), (".", "Is a directory"),
                                         ("no/out.json", "Create its directory")])
def test_unwritable_output_is_named_with_the_cause(source, path, cause):
    result = run([HEAPJAM, "report", "-o", path, source])
    assert result.status == 1 and f"cannot write {path}: " in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize("arguments", [["report", "in.json"], ["diff", "in.json", "in.json"],
                                       ["top", "in.json"], ["--version"]])
def test_full_standard_output_is_an_error(source, arguments):
    with open("/dev/full", "w") as full:
        result = run([HEAPJAM, *arguments], stdout=full)
    assert result.status == 1 and "No space left" in result.stderr


def exit_report(capture, redirections, *arguments, **options):
    return run(["sh", "-c", f'cat {capture} | "$@" {redirections}', "sh", HEAPJAM, "exit-report",
                "--format", "json", "--sort", "count", "--top", 3, *arguments], **options)


def test_exit_report_writes_the_log_and_a_summary_that_names_it(capture):
    result = exit_report(capture, "3>log", "--log", "the log")
    assert (result.status, result.stdout) == (0, "")
    assert "wait_in_malloc" in result.stderr and "the log" in result.stderr
    assert waits_in(read_json("log"), "wait_in_malloc") == 7
    assert exit_report(capture, "3>log", "--log", "the log", "--quiet").stderr == ""


@pytest.mark.parametrize("redirection, cause", [("3>/dev/full", "No space left"),
                                                ("3>&-", "not open")])
def test_failed_log_gets_an_error_and_the_summary_still_prints(capture, redirection, cause):
    result = exit_report(capture, redirection, "--log", "the log")
    assert result.status == 0 and cause in result.stderr and "wait_in_malloc" in result.stderr
    assert result.stderr.count("the log") == 1


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", ""])
def test_the_log_is_written_when_stderr_cannot_be(capture, redirection):
    unread, broken_pipe = os.pipe()
    os.close(unread)
    result = exit_report(capture, f"3>log {redirection}", "--log", "log", stderr=broken_pipe)
    os.close(broken_pipe)
    assert result.status == 0 and waits_in(read_json("log"), "wait_in_malloc") == 7


def test_exit_report_of_no_waits_is_brief():
    run([host("forced"), 0], preload=[LIBRARY], env={"HEAPJAM_CAPTURE": "idle.capture"})
    lines = exit_report("idle.capture", "").stderr.splitlines()
    assert len(lines) <= 3 and "no waits" in lines[0].lower()


def test_exit_report_fails_on_a_cut_capture_so_that_the_library_reports_instead(capture):
    os.truncate(capture, 1000)
    assert exit_report(capture, "").status == 1


def write_with_remarks(source, count):
    text = json.dumps({**read_json(source), "remarks": list(map(str, range(count)))})
    Path("big.json.gz").write_bytes(gzip.compress(text.encode(), 1))


def test_a_list_past_the_limit_is_refused(source):
    write_with_remarks(source, 4_000_001)
    result = run([HEAPJAM, "report", "big.json.gz"])
    assert result.status == 1 and "more items than the limit of 4,000,000" in result.stderr


@pytest.mark.parametrize("mib", [60, 80, 100])
def test_too_little_memory_is_an_error_and_no_crash(source, mib):
    write_with_remarks(source, 2_000_000)
    limited = [program("prlimit"), f"--as={mib << 20}", HEAPJAM, "report"]
    assert run([*limited, source]).status == 0
    result = run([*limited, "big.json.gz"])
    assert result.status == 1 and "memory" in result.stderr
