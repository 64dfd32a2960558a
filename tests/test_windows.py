"""One window of time in a process: --seconds and --base."""
import gzip
import json
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import (HEAPJAM, LIBRARY, SOURCE, finish, host, in_namespaces, preload_setting,
                     read_json, report_of, run, stacks_through, started, wait_until, waits_in)
from phases import (CAPTURE, ENDINGS, SETTINGS, end_somehow, following, live_host, snapshot, tell,
                    window)
from reports import MS, SECOND, heapjam, made_snapshot, words


def assert_consistent(report):
    totals = report["totals"]
    for rows in (report["stacks"], report["size_classes"], report["locks"], report["threads"],
                 report["allocators"], report["timeline"]["intervals"], totals["histogram"]):
        assert sum(row["count"] for row in rows) == totals["count"]
    for rows in report["stacks"], report["size_classes"], report["threads"]:
        assert sum(row["wait_ns"] for row in rows) == totals["wait_ns"]


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_window_has_only_its_own_waits(allocator):
    with live_host(allocator) as live:
        tell(live, "a 3 0")
        tell(live, "b 1 1000")
        earlier = snapshot("earlier.json")
        tell(live, "b 25 0")
        report = window("earlier.json", CAPTURE)
    assert waits_in(report, "second_site") == report["totals"]["count"] == 25
    assert_consistent(report)
    assert sum(holder["count"] for holder in report["holders"]) == 25
    longest = [row["max_wait_ns"] for kind in ("stacks", "holders", "locks")
               for row in report[kind]]
    assert max(*longest, report["totals"]["max_wait_ns"]) < SECOND
    [process], [before] = report["processes"], earlier["processes"]
    assert process["window_offset_ns"] == before["duration_ns"]
    assert (report["window"]["start_realtime_ns"] == process["start_realtime_ns"] ==
            before["start_realtime_ns"] + before["duration_ns"])
    assert earlier["window"] is None


def test_quiet_window_of_a_severe_run_is_negligible(live):
    tell(live, "a 30 20")
    assert snapshot("earlier.json")["findings"]
    report = report_of("--seconds", 0.2, CAPTURE)
    assert report["verdict"]["severity"] == "negligible"
    assert not report["findings"] and not report["stacks"] and not report["holders"]
    assert report["totals"]["max_wait_ns"] == 0
    assert report["processes"][0]["duration_ns"] >= 0.1 * SECOND
    assert re.search(r"a window of .* from \d{4}-", words("report", "--seconds", 0.01, CAPTURE))


@pytest.mark.parametrize("earlier", ["earlier.json", "earlier.capture"])
@pytest.mark.parametrize("later", ["later.json", "later.capture"])
def test_captures_and_json_mix_and_give_findings(live, earlier, later):
    for name, line in ("earlier", "a 2 0"), ("later", "b 30 20"):
        tell(live, line)
        snapshot(f"{name}.json")
        shutil.copy(CAPTURE, f"{name}.capture")
    report = window(earlier, later)
    assert waits_in(report, "second_site") == report["totals"]["count"] == 30
    assert report["verdict"]["severity"] == "severe" and report["findings"]


def test_json_has_what_findings_need(live):
    tell(live, "a 1 0")
    report = snapshot("a.json")
    assert report["allocator"]["limit_set_by_mallopt"] and report["locks"][0]["arena_plus_one"]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("later", ["json", "capture"])
def test_stored_files_can_be_subtracted(version, later):
    stored = SOURCE / "tests" / "data" / f"version-{version}"
    earlier = read_json(stored.with_suffix(".json"))
    # As it would have been at half time, with a wait less.
    for part in earlier["stacks"][0], earlier["totals"]:
        part["count"] -= 1
    earlier["processes"][0]["duration_ns"] //= 2
    Path("earlier.json").write_text(json.dumps(earlier))
    report = window("earlier.json", stored.with_suffix("." + later))
    assert [s["count"] for s in report["stacks"]] == [report["totals"]["count"]] == [1]
    assert not report["holders"]


def test_lock_that_is_stuck_throughout_is_severe(live):
    tell(live, "s")
    report = report_of("--seconds", 0.3, CAPTURE)
    assert report["verdict"]["severity"] == "severe" and "is stuck" in report["verdict"]["text"]
    assert report["totals"]["threads_lost"] == pytest.approx(1, abs=0.001)


def test_wait_that_straddles_the_start_counts_only_its_rest(live):
    tell(live, "s")
    time.sleep(1)
    before = snapshot("earlier.json")["totals"]
    tell(live, "go")
    report = window("earlier.json", CAPTURE)
    totals = report["totals"]
    assert waits_in(report, "stuck_site") == totals["carried_count"] == 1
    assert totals["carried_ns"] == before["unfinished_ns"] >= SECOND
    assert 0 < totals["threads_lost"] <= 1.001
    assert (sum(interval["wait_ns"] for interval in report["timeline"]["intervals"]) <=
            report["processes"][0]["duration_ns"] * 1.001)
    assert "began before this window" in words("report", "--base", "earlier.json", CAPTURE)


def test_consecutive_windows_add_up_to_the_whole(live):
    for number, line in enumerate(["a 2 0", "a 30 5", "s", "go", "b 4 0"]):
        tell(live, line)
        snapshot(f"{number}.json")
    parts = [f"part-{number}.json" for number in range(4)]
    for number, part in enumerate(parts):
        heapjam("report", "--base", f"{number}.json", "-o", part, f"{number + 1}.json")
    assert report_of(parts[1]) == read_json(parts[1])

    joined, whole = report_of(*reversed(parts)), window("0.json", "4.json")
    assert_consistent(joined)
    for member in "processes", "window", "size_classes", "threads", "locks":
        assert joined[member] == whole[member]
    assert joined["totals"] == {**whole["totals"], "handoff_ns": joined["totals"]["handoff_ns"],
                                "ready_ns": joined["totals"]["ready_ns"]}
    assert joined["kernel"]["peak_resident_bytes"] == whole["kernel"]["peak_resident_bytes"]
    assert [f["id"] for f in joined["findings"]] == [f["id"] for f in whole["findings"]]

    again = report_of("0.json", *parts)
    assert again["window"] is None and again["processes"] == read_json("4.json")["processes"]
    apart = words("report", parts[0], parts[3])
    assert re.search(r"\(pid \d+\).* 2 threads, windows of", apart) and "34 waits" in apart


def assert_cpu_time_is_fresh(live):
    tell(live, "a 1 0")
    snapshot("earlier.json")
    tell(live, "c 300")
    busy = window("earlier.json", CAPTURE)["processes"][0]
    assert 300 * MS <= busy["cpu_ns"] < 400 * MS and busy["cpu_age_ns"] == 0
    assert not report_of("--seconds", 0.2, CAPTURE)["totals"]["busy_cpus"] > 0.1


def test_cpu_time_is_fresh_though_the_host_records_nothing(live):
    assert_cpu_time_is_fresh(live)


def test_cpu_time_is_fresh_for_a_host_in_a_pid_namespace():
    prefix = [*in_namespaces("--pid", "--fork", "--mount-proc"), "env", preload_setting("glibc")]
    with live_host(prefix=prefix, preload=()) as live:
        assert_cpu_time_is_fresh(live)


def test_cpu_time_leaves_out_the_program_before_an_exec():
    script = ("import os, sys, time\nwhile time.process_time() < 0.5: pass\n"
              "os.execv(sys.argv[1], sys.argv[1:])")
    with live_host(prefix=["/usr/bin/python3", "-c", script]):
        assert report_of(CAPTURE)["processes"][0]["cpu_ns"] < 400 * MS


def test_guessed_cpu_time_cannot_hide_a_window_s_waiting():
    report = window(made_snapshot("a.json", 100, 1, cpu_ns=SECOND, cpu_age_ns=90 * SECOND),
                    made_snapshot("b.json", 101, 201, cpu_ns=500 * SECOND))
    assert report["processes"][0]["cpu_ns"] is None and report["verdict"]["severity"] == "severe"
    assert "CPU time in this window is unknown" in report["remarks"][0]


def test_window_has_the_kernel_s_cost_and_its_finding():
    with started([host("trimming_loop"), 0], preload=[LIBRARY], env=SETTINGS):
        wait_until(lambda: "empty_heap" in run([HEAPJAM, "report", CAPTURE]).stdout)
        earlier = snapshot("earlier.json")["kernel"]
        wait_until(lambda: snapshot("later.json")["kernel"]["count"] > earlier["count"] + 200)
    report, later = window("earlier.json", "later.json"), read_json("later.json")["kernel"]
    for figure in "count", "time_ns", "released_bytes", "minor_faults", "system_ns":
        assert report["kernel"][figure] == later[figure] - earlier[figure]
    assert report["kernel"]["start_resident_bytes"] == earlier["peak_resident_bytes"]
    assert not stacks_through(report, "fill_heap", "kernel_stacks")
    assert [finding["id"] for finding in report["findings"]] == ["heap-trimming"]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def test_pprof_has_the_window_s_start_and_length():
    heapjam("report", "--base", made_snapshot("a.json", 100, 1), "-o", "w.pb.gz",
            made_snapshot("b.json", 107, 2))
    time_nanos, duration_nanos = varint(9 << 3), varint(10 << 3)
    assert (time_nanos + varint(1_700_000_100 * SECOND) + duration_nanos + varint(7 * SECOND) in
            gzip.decompress(Path("w.pb.gz").read_bytes()))


@pytest.mark.parametrize("seconds, count, process, message", [
    (9, 9, {"pid": 43}, "pids are 42 and 43"), (9, 9, {"host": "b"}, "different machines"),
    (9, 9, {"start_realtime_ns": 1_700_000_001 * SECOND}, "exec or a restart"),
    (9, 9, {"start_realtime_ns": None}, "does not say"), (1, 1, {}, "Give the earlier"),
    (5, 5, {}, "no time between"),
    (9, 9, {"start_realtime_ns": 1_700_000_001 * SECOND, "window_offset_ns": SECOND},
     "b.json is a window already")])
def test_base_says_why_two_files_have_no_window(seconds, count, process, message):
    result = run([HEAPJAM, "report", "--base", made_snapshot("a.json", 5, 5),
                  made_snapshot("b.json", seconds, count, **process)])
    assert result.status == 1 and message in result.stderr and not result.stdout


@pytest.mark.parametrize("arguments, message", [
    (["--seconds", 1, "--every", 1, "a"], "only one of"), (["--seconds", 0, "a"], "0.001 to"),
    (["--every", 1, "a", "b"], "one FILE"), (["--seconds", 1, "-"], "not standard input"),
    (["--every", 1, "-o", "%Y.json", "a"], "%t, %n"),
    (["--base", "a.json", "-o", "a.json", "b"], "would destroy")])
def test_bad_usage(arguments, message):
    made_snapshot("a.json", 1, 1)
    result = run([HEAPJAM, "report", *arguments])
    assert result.status == 2 and message in result.stderr


@pytest.mark.parametrize("option", ["--seconds", "--every"])
def test_file_that_is_not_live_is_refused(live, option):
    snapshot("a.json")
    for name in "a.json", shutil.copy(CAPTURE, "copy.capture"):
        result = run([HEAPJAM, "report", option, 100, name])
        assert result.status == 1 and "not the capture of a running process" in result.stderr


@pytest.mark.parametrize("how, message", ENDINGS)
def test_window_that_is_cut_short_is_written_and_fails(live, how, message):
    tell(live, "a 2 0")
    with following("--seconds", 1000, "-f", "json") as reporter:
        tell(live, "b 3 0")
        end_somehow(live, how)
        result = finish(reporter)
    report = json.loads(result.stdout)
    assert result.status == 1 and message in result.stderr and message in report["remarks"][-1]
    assert report["totals"]["count"] == waits_in(report, "second_site") == 3


def test_stuck_host_that_is_killed_was_waiting_until_then(live):
    tell(live, "s")
    with following("--seconds", 1000, "-f", "json") as reporter:
        time.sleep(1)
        live.kill()
        report = json.loads(finish(reporter).stdout)
    assert report["verdict"]["severity"] == "severe"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_the_window_with_a_report(live, number):
    with following("--seconds", 1000, "-f", "json") as reporter:
        tell(live, "b 3 0")
        reporter.send_signal(number)
        result = finish(reporter)
    assert result.status == 0 and json.loads(result.stdout)["totals"]["count"] == 3


def test_live_window_of_an_old_process_has_a_timeline_of_its_own(live):
    # Makes the capture seem as old as the machine's monotonic clock, by moving its start.
    with open(CAPTURE, "r+b") as file:
        process_at = int.from_bytes(file.read(40)[32:], "little")
        file.seek(process_at + 8)
        file.write((1).to_bytes(8, "little"))
    wait_until(lambda: time.monotonic() > 70, 70)
    with following("--seconds", 3, "-f", "json") as reporter:
        tell(live, "b 3 0")
        report = json.loads(finish(reporter).stdout)
    assert report["timeline"]["interval_ns"] < report_of(CAPTURE)["timeline"]["interval_ns"]
    assert_consistent(report)
