"""A series of windows, one after another: report --every, and top's JSON lines."""
import itertools
import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import (HEAPJAM, NO_GLIBC_CACHES, NO_SAMPLES, finish, host, read_json, report_of,
                     started, wait_until, waits_in)
from phases import CAPTURE, ENDINGS, end_somehow, following, live_host, tell
from reports import MS


@pytest.mark.parametrize("how, message", [*ENDINGS, ("interrupt", "")])
def test_every_wait_is_in_one_file_of_a_series(live, how, message):
    tell(live, "a 2 0")
    with following("--every", 0.05, "-o", "w-%n.json") as reporter:
        tell(live, "b 20 10")
        wait_until(Path("w-000003.json").exists)
        tell(live, "b 1 0")
        if how == "interrupt":
            reporter.send_signal(signal.SIGINT)
        else:
            end_somehow(live, how)
        result = finish(reporter)
    assert result.status == (how in ("remove", "replace")) and message in result.stderr
    files = sorted(Path().glob("w-*.json"))
    assert sum(read_json(file)["totals"]["count"] for file in files) == 21
    joined = report_of(*files)
    assert len(joined["processes"]) == 1 and waits_in(joined, "second_site") == 21


def test_series_gets_names_that_differ_and_spares_an_earlier_one(live):
    Path("n-000001.txt").write_text("earlier")
    with following("--every", 0.02, "-o", "plain.pb.gz", "-o", "n-%n.txt", "-o",
                   "%e-%p-%t-%%.json") as reporter:
        wait_until(Path("n-000004.txt").exists)
        live.stdin.close()
        assert finish(reporter).status == 0
    names = " ".join(os.listdir())
    count = len(re.findall(r"n-\d{6}\.txt", names)) - 1
    assert len(re.findall(r"plain\.\d{8}T\d{6}\.\d{6}Z\.pb\.gz", names)) == count
    assert len(re.findall(rf"phases-{live.pid}-\S+Z-%\.json", names)) == count
    assert Path("n-000001.txt").read_text() == "earlier"


def test_series_keeps_to_its_grid_after_a_delay(live):
    with following("--every", 0.2, "-o", "%n.json") as reporter:
        def ends_on_grid():
            """A late reading is off the grid, but with drift every later one would be too."""
            windows = [read_json(file)["window"] for file in sorted(Path().glob("0*.json"))]
            return any((w["end_realtime_ns"] - windows[0]["start_realtime_ns"] + 10 * MS) %
                       (200 * MS) < 30 * MS for w in windows[stopped_after + 2:])

        reporter.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        stopped_after = len(list(Path().glob("0*.json")))
        reporter.send_signal(signal.SIGCONT)
        wait_until(ends_on_grid)


@pytest.fixture
def unsampled():
    """Its capture stops growing once it has waited, as no sample adds a stack later."""
    with live_host(env=NO_SAMPLES) as process:
        yield process


@pytest.mark.parametrize("name", ["json", "text", "prometheus"])
def test_more_windows_take_no_more_memory(unsampled, name):
    start = {"json": "{\n", "text": "heapjam: ", "prometheus": "# HELP heapjam_info"}[name]
    # The caches of glibc and GLib fill for thousands of windows, which looks like growth.
    options = {"preload": [host("libheap_use.so")],
               "env": {"G_SLICE": "always-malloc", **NO_GLIBC_CACHES}}
    tell(unsampled, "a 30 1")
    tell(unsampled, "a 1000000000 1", answers=False)
    with started([HEAPJAM, "report", "--every", 0.001, "-f", name, CAPTURE], **options) as reporter:
        reports = (line for line in reporter.stdout if line.startswith(start))
        assert len(list(itertools.islice(reports, 501))) == 501, reporter.stderr.read()
    rows = [line.split() for line in Path("heap-use").read_text().splitlines()]

    def growth(column):
        """Between the least of 100 readings each, since some have an unfinished wait to hold."""
        early, late = (min(int(row[column]) for row in rows[at:at + 100]) for at in (100, 400))
        return late - early
    assert growth(0) < 1024  # where the smallest block in each window would be 9,600 bytes
    assert growth(1) < 128 * 1024


def test_top_prints_a_report_a_line_and_the_last_at_the_end(live):
    tell(live, "a 2 0")
    with started([HEAPJAM, "top", "--format", "json", "-i", 0.1, CAPTURE]) as top:
        lines = [top.stdout.readline() for _ in range(2)]
        tell(live, "b 3 0")
        live.stdin.close()
        lines += top.stdout.readlines()
        assert top.wait() == 0
    first, *rest = map(json.loads, lines)
    assert first["window"] is None and waits_in(first, "first_site") == 2
    assert all(report["window"] for report in rest)
    assert sum(report["totals"]["count"] for report in rest) == 3
    assert rest[-1]["processes"][0]["ending"] == "exit"
    Path("line.json").write_text(lines[-1])
    assert report_of("line.json") == rest[-1]
