"""Captures of running and killed hosts, and one file for each process of a tree."""
import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

from harness import (HEAPJAM, LIBRARY, ONE_ARENA, finish, host, on_small_disk, read_json, report_of,
                     run, started, trace_unchanged, wait_until, waits_in)


@contextlib.contextmanager
def captured_host(allocator="glibc"):
    env = {"HEAPJAM_CAPTURE": "capture", "HEAPJAM_LOG": "off"}
    with started([host("on_demand")], allocator, [LIBRARY], env) as process:
        yield process


def tell(process, letters):
    print(letters, end="", file=process.stdin, flush=True)
    for _ in letters:
        assert process.stdout.readline() == "ok\n"


def ending_and_waits(path):
    report = report_of(path)
    return report["processes"][0]["ending"], waits_in(report, "wait_here")


def test_a_capture_is_readable_while_the_host_runs_and_shrinks_at_exit(allocator):
    with captured_host(allocator) as process:
        tell(process, "ww")
        assert ending_and_waits("capture") == ("running", 2)
        tell(process, "www")
        assert ending_and_waits("capture") == ("running", 5)
        assert finish(process).status == 0
    assert ending_and_waits("capture") == ("exit", 5)
    assert os.listdir() == ["capture"]
    assert os.path.getsize("capture") < 1 << 20


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_a_wait_that_has_not_ended_is_in_the_capture(allocator):
    with captured_host(allocator) as process:
        tell(process, "wws")
        time.sleep(0.1)
        live = report_of("capture")["totals"]
        process.kill()
        assert finish(process).status == -signal.SIGKILL
    dead = report_of("capture")["totals"]
    assert (live["count"], live["unfinished_count"]) == (2, 1)
    assert (dead["count"], dead["unfinished_count"]) == (2, 1)
    assert live["unfinished_ns"] >= 0.08e9


def test_a_capture_is_sound_whenever_it_is_read_or_the_host_is_killed(allocator):
    env = {"HEAPJAM_CAPTURE": "capture", **ONE_ARENA}
    with started([host("churn"), 3, 60000], allocator, [LIBRARY], env) as process:
        wait_until(lambda: run([HEAPJAM, "report", "capture"]).status == 0)
        wait_until(lambda: waits_in(report_of("capture"), "churn"))
        counts = [report_of("capture")["totals"]["count"] for _ in range(5)]
        process.kill()
        finish(process)
    counts.append(report_of("capture")["totals"]["count"])
    assert counts == sorted(counts)


def test_a_live_capture_of_another_run_is_not_overwritten():
    with captured_host() as first:
        tell(first, "w")
        with captured_host() as second:
            tell(second, "ww")
            assert ending_and_waits("capture") == ("running", 1)
            assert ending_and_waits(f"capture.{second.pid}") == ("running", 2)


@pytest.mark.parametrize("size", [0, 8192])
def test_a_host_survives_the_truncation_of_its_capture(allocator, size):
    """As long as its threads leave SIGBUS unblocked: docs/safety.md states that limit."""
    with captured_host(allocator) as process:
        tell(process, "w")
        os.truncate("capture", size)
        tell(process, "ww")
        result = finish(process)
    assert result.status == 0
    assert "capture" in result.stderr


@pytest.mark.parametrize("size", ["4k", "512k"])
def test_a_capture_without_room_falls_back_to_memory(allocator, size):
    command = on_small_disk(size) + [host("many_stacks"), 300, 250]
    env = {"HEAPJAM_CAPTURE": "disk/capture", "HEAPJAM_DEPTH": 256, "HEAPJAM_LOG": "off"}
    result = run(command, allocator, [LIBRARY], env)
    assert result.status == 0
    assert "No space left" in result.stderr
    assert "300 waits" in result.stderr


def test_a_disk_that_fills_later_loses_nothing(allocator):
    with started(on_small_disk("32m") + [host("on_demand")], allocator, [LIBRARY],
                 {"HEAPJAM_CAPTURE": "disk/capture", "HEAPJAM_LOG": "off"}) as process:
        tell(process, "w")
        disk = Path(f"/proc/{process.pid}/cwd/disk")
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(32 << 20))
        tell(process, "w" * 50)
        assert ending_and_waits(disk / "capture") == ("running", 51)
        result = finish(process)
    assert result.status == 0
    assert "51 waits" in result.stderr


def family_waits(report):
    return waits_in(report, "in_parent"), waits_in(report, "in_child")


@pytest.mark.parametrize("setting", ["HEAPJAM_LOG", "HEAPJAM_CAPTURE"])
def test_each_forked_process_has_its_own_waits_in_its_own_file(allocator, setting):
    env = {"HEAPJAM_LOG": "off", setting: "out.json"}
    assert run([host("family"), "two-children"], allocator, [LIBRARY], env).status == 0
    reports = {path.name: report_of(path) for path in Path().iterdir()}
    assert sorted(map(family_waits, reports.values())) == [(0, 3), (0, 4), (2, 0)]
    for name, report in reports.items():
        assert name in ("out.json", f"out.{report['processes'][0]['pid']}.json")
        assert report["totals"]["count"] == sum(family_waits(report))


@pytest.mark.parametrize("setting", ["HEAPJAM_LOG", "HEAPJAM_CAPTURE"])
@pytest.mark.parametrize("pattern", ["out.json", "out.%p.json"])
def test_a_process_that_execs_overwrites_none_of_its_earlier_files(setting, pattern):
    env = {"HEAPJAM_LOG": "off", setting: pattern}
    assert run([host("family"), "exec-twice"], preload=[LIBRARY], env=env).status == 0
    assert sorted(report_of(path)["totals"]["count"] for path in Path().iterdir()) == [1, 2, 3]


@pytest.mark.parametrize("setting", ["HEAPJAM_LOG", "HEAPJAM_CAPTURE"])
def test_programs_that_a_script_runs_overwrite_nothing(setting):
    script = '"$0" 1; "$0" 2 & "$0" 3 & "$0" 4; wait'
    env = {"HEAPJAM_LOG": "off", setting: "out.json"}
    assert run(["sh", "-c", script, host("forced")], preload=[LIBRARY], env=env).status == 0
    assert sorted(report_of(path)["totals"]["count"] for path in Path().iterdir()) == [1, 2, 3, 4]


@pytest.mark.parametrize("capture", ["", "capture"])
def test_forking_200_times_during_contention(allocator, capture):
    env = {"HEAPJAM_CAPTURE": capture}
    trace_unchanged([host("family"), "many-while-busy"], allocator, env=env)
    reports = [read_json(path) for path in Path().glob("report*")]
    assert len(list(Path().glob("capture*"))) == (5 if capture else 0)
    assert sorted(map(family_waits, reports)) == [(0, 1)] * 4 + [(2, 0)]
    assert sorted(report["totals"]["count"] for report in reports)[:4] == [1] * 4


@pytest.mark.parametrize("capture", ["", "capture"])
@pytest.mark.parametrize("scenario", ["without-atfork-handlers", "sharing-memory"])
def test_children_without_threads_leave_the_parents_report_alone(allocator, scenario, capture):
    env = {"HEAPJAM_CAPTURE": capture}
    result = trace_unchanged([host("family"), scenario], allocator, env=env)
    assert family_waits(result.report) == (2, 0)
    assert result.stderr.count("heapjam: family") == 1
    assert set(os.listdir()) - {capture} == {"report.json"}
