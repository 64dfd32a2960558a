"""Several -o, and gzipped JSON."""
import gzip
import json
from pathlib import Path

import pytest

from harness import HEAPJAM, LIBRARY, host, read_json, report_of, run, waits_in
from reports import heapjam, stack, write_report

each_command = pytest.mark.parametrize("command", ["run", "report"])


def write(command, *options):
    """Has a command write a report of seven waits."""
    if command == "run":
        return run([HEAPJAM, "run", *options, host("forced")])
    run([host("forced")], preload=[LIBRARY], env={"HEAPJAM_CAPTURE": "in.capture"})
    return run([HEAPJAM, "report", *options, "in.capture"])


def unpacked(path):
    return json.loads(gzip.decompress(Path(path).read_bytes()))


@each_command
def test_each_file_gets_the_format_of_its_ending(command):
    result = write(command, "-f", "folded", "-o", "a.json", "-o", "a.html", "-o", "A.JSON.GZ",
                   "-o", "stacks")
    assert result.status == 0, result.stderr
    assert unpacked("A.JSON.GZ") == read_json("a.json")
    assert waits_in(read_json("a.json"), "wait_in_malloc") == 7
    assert Path("a.html").read_text().startswith("<!DOCTYPE html>")
    assert ";wait_in_malloc;malloc 7\n" in Path("stacks").read_text()
    assert command != "run" or "a.json, a.html, A.JSON.GZ, stacks" in result.stderr


@each_command
def test_format_decides_for_a_single_file_even_if_named_twice(command):
    assert write(command, "-f", "json", "-o", "a.html", "-o", "a.html").status == 0
    assert [path.name for path in Path().glob("a.*")] == ["a.html"]
    assert read_json("a.html")["totals"]["count"] == 7


@each_command
def test_one_failure_loses_no_other_file(command):
    result = write(command, "-o", "a.json", "-o", "/dev/full", "-o", "b.json")
    assert result.status == (125 if command == "run" else 1)
    assert "cannot write /dev/full" in result.stderr
    assert read_json("a.json") == read_json("b.json")
    if command == "run":
        folder = Path(result.stderr.partition("are left in ")[2].partition(",")[0])
        assert report_of(*folder.iterdir())["totals"]["count"] == 7
        run(["rm", "-r", folder.parent])


def test_a_second_name_for_a_file_does_not_destroy_it():
    Path("a.html").symlink_to("a.json")
    result = write("report", "-o", "a.json", "-o", "./a.json", "-o", "a.html", "-o", "-")
    assert result.status == 1 and "a.html is the same file as a.json" in result.stderr
    assert read_json("a.json")["totals"]["count"] == 7 and "7 waits" in result.stdout


def test_off_cancels_the_logs_before_it():
    write("run", "-o", "a.json", "-o", "off")
    assert list(Path().iterdir()) == []
    write("run", "-o", "a.json", "-o", "off", "-o", "b.json")
    assert list(Path().iterdir()) == [Path("b.json")]


def test_the_library_replaces_only_its_own_gzipped_log():
    def traced(waits):
        return run([host("forced"), waits], preload=[LIBRARY], env={"HEAPJAM_LOG": "a.json.gz"})

    traced(2)
    traced(3)
    assert [unpacked(path)["totals"]["count"] for path in Path().iterdir()] == [3]
    foreign = gzip.compress(b"{}")
    Path("a.json.gz").write_bytes(foreign)
    assert unpacked(f"a.{traced(4).pid}.json.gz")["totals"]["count"] == 4
    assert Path("a.json.gz").read_bytes() == foreign


def test_gzip_is_known_by_content_also_in_a_pipe_and_in_several_members():
    text = Path(write_report("a.json", [stack(f"f{i} main", 1) for i in range(2000)])).read_bytes()
    Path("packed").write_bytes(gzip.compress(text[:1]) + gzip.compress(text[1:]))
    assert report_of("packed") == report_of("a.json")
    assert heapjam("report", "-", stdin=gzip.compress(text)) == heapjam("report", "a.json")


@pytest.mark.parametrize("spoil, complaint", [
    (lambda data: data[:2], "truncated gzip"), (lambda data: data[:100], "truncated gzip"),
    (lambda data: data[:-1], "truncated gzip"), (lambda data: data + b"{}", "damaged gzip"),
    (lambda data: data[:-8] + bytes(8), "damaged gzip"), (lambda data: data + data, "more text"),
    (lambda data: gzip.compress(b""), "is empty"), (gzip.compress, "is not a heapjam")])
def test_bad_gzip_is_refused(spoil, complaint):
    Path("bad").write_bytes(spoil(gzip.compress(Path(write_report("a.json", [])).read_bytes())))
    result = run([HEAPJAM, "report", "bad"])
    assert result.status == 1 and complaint in result.stderr


def test_the_size_limit_is_on_the_expanded_text():
    Path("huge").write_bytes(gzip.compress(b"{") + gzip.compress(b" " * 2**20) * 1025)
    assert "the limit for a capture or JSON report is 1 GiB" in run(
        [HEAPJAM, "report", "huge"]).stderr


def test_json_has_a_line_for_each_frame_and_no_space_in_it():
    text = heapjam("report", "-f", "json", write_report("a.json", [stack("f g main", 1)]))
    frames = [line for line in text.splitlines() if '"function"' in line]
    assert len(frames) == 3 and " " not in "".join(frames)
