"""Windows of time in one process: --seconds, --base and --every; snapshots in a merge or a diff."""
import gzip
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import (HEAPJAM, LIBRARY, SOURCE, finish, host, in_namespaces, preload_setting,
                     read_json, report_of, run, stacks_through, started, wait_until, waits_in)
from phases import CAPTURE, SETTINGS, following, live_host, snapshot, tell
from reports import SECOND, heapjam, stack, write_report

MS = 10**6


@pytest.fixture
def live():
    with live_host() as process:
        yield process


def window(earlier, later):
    return report_of("--base", earlier, later)


def words(*arguments):
    return " ".join(heapjam(*arguments).split())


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


def made_snapshot(path, seconds, count, **process):
    return write_report(path, [stack("work main", count, count * MS)], processes=[
        {"pid": 42, "command": ["server"], "threads": 4, "ending": "running", "host": "a",
         "start_realtime_ns": 1_700_000_000 * SECOND, "duration_ns": seconds * SECOND, **process}])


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


def end_somehow(live, how):
    {"exit": live.stdin.close, "kill": live.kill, "exec": lambda: tell(live, "x", answers=False),
     "remove": Path(CAPTURE).unlink,
     "replace": lambda: os.rename(shutil.copy("/dev/null", "other"), CAPTURE)}[how]()


ENDINGS = [("exit", "process ended"), ("kill", "process ended"), ("exec", "another program"),
           ("remove", "was removed"), ("replace", "was replaced")]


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


def test_a_killed_hosts_last_window_counts_once_even_with_no_length(live):
    tell(live, "a 2 0")
    snapshot("earlier.json")
    tell(live, "b 1 0")
    last = window("earlier.json", CAPTURE)
    last["processes"][0].update(duration_ns=0, ending="unknown")
    for name in "last.json", "again.json":
        Path(name).write_text(json.dumps(last))
    joined = report_of("earlier.json", "last.json", "again.json")
    assert (waits_in(joined, "first_site"), waits_in(joined, "second_site")) == (2, 1)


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


def anonymous_kib(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.parametrize("name", ["json", "text", "prometheus"])
def test_thousands_of_windows_take_no_more_memory(live, name):
    start = {"json": "{\n", "text": "heapjam: ", "prometheus": "# HELP heapjam_info"}[name]

    def read_reports(count):
        while count:
            line = reporter.stdout.readline()
            assert line, reporter.stderr.read()
            count -= line.startswith(start)
        return anonymous_kib(reporter.pid)

    tell(live, "a 30 1")
    tell(live, "a 1000000000 1", answers=False)
    with started([HEAPJAM, "report", "--every", 0.001, "-f", name, CAPTURE]) as reporter:
        # The least of several readings, since a report may be in memory at any one.
        early = min(read_reports(10) for _ in range(30))
        read_reports(2000)
        # The heap's own drift is up to 200 KiB, and one report takes tens.
        assert min(read_reports(10) for _ in range(30)) - early < 1024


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


def test_merge_counts_each_wait_of_a_process_once(live):
    tell(live, "a 2 0")
    snapshot("earlier.json")
    tell(live, "b 3 0")
    later = snapshot("later.json")
    heapjam("report", "--base", "earlier.json", "-o", "window.json", "later.json")
    for files in (["earlier.json", "later.json"], ["later.json", "earlier.json"],
                  ["later.json"] * 2, ["window.json", "later.json", "earlier.json"]):
        merged = report_of(*files)
        assert "each wait counts once" in merged["remarks"].pop()
        assert merged == later
    assert report_of(CAPTURE, "earlier.json", CAPTURE)["totals"]["count"] == 5


def test_snapshots_are_recognised_inside_a_merge():
    made_snapshot("early.json", 1, 1)
    made_snapshot("late.json", 3, 3)
    heapjam("report", "-o", "fleet.json", made_snapshot("middle.json", 2, 2),
            made_snapshot("other.json", 2, 100, host="b"))
    for other in "early.json", "fleet.json":
        assert report_of(other, "fleet.json")["totals"]["count"] == 102
    assert "counted twice" in words("report", "fleet.json", "late.json")
    assert "counted twice" not in words("report", "fleet.json")


def test_start_that_a_tool_has_rounded_still_matches():
    rounded = made_snapshot("b.json", 2, 2, start_realtime_ns=1_700_000_000 * SECOND + 128)
    assert report_of(made_snapshot("a.json", 1, 1), rounded)["totals"]["count"] == 2


def test_diff_compares_a_snapshot_with_the_time_after_it():
    files = made_snapshot("a.json", 100, 100), made_snapshot("b.json", 101, 600)
    diff = json.loads(heapjam("diff", "-f", "json", *files))
    assert [diff[side]["count_per_second"] for side in ("before", "after")] == [1, 500]
    assert "snapshots of one process" in words("diff", *files)
    assert json.loads(heapjam("diff", "-f", "json", *files[::-1]))["before"]["count"] == 500


def made_run(interval_ns, lost, threads=4):
    """`lost` has the threads that waited in each interval."""
    intervals = [{"count": 100, "wait_ns": int(each * interval_ns)} for each in lost]
    wait_ns = sum(interval["wait_ns"] for interval in intervals)
    return report_of(write_report(
        "run.json", [stack("work main", 100 * len(lost), wait_ns)],
        processes=[{"pid": 1, "threads": threads, "duration_ns": interval_ns * len(lost)}],
        timeline={"interval_ns": interval_ns, "intervals": intervals}))


@pytest.mark.parametrize("interval_ns, lost, severity, phase", [
    (100 * MS, [0.01] * 70 + [0.4, 0.3, 0.5, 0.32] * 3 + [0.01] * 18, "moderate",
     {"start_ns": 7 * SECOND, "duration_ns": 1200 * MS, "threads_lost": 0.38,
      "severity": "severe"}),
    (5000 * SECOND, [0] * 99 + [0.05], "negligible",
     {"start_ns": 495000 * SECOND, "duration_ns": 5000 * SECOND, "threads_lost": 0.05,
      "severity": "moderate"}),
    (MS, [3] * 8 + [0] * 92, "severe", None),  # a burst at the start
    (500 * MS, [0.04] + [0] * 99, "negligible", None),  # the same, in a longer run
    (SECOND, [0.2, 0.3] * 50, "severe", None)])
def test_verdict_names_a_phase_that_is_much_worse(interval_ns, lost, severity, phase):
    verdict = made_run(interval_ns, lost)["verdict"]
    assert (verdict["severity"], verdict["worst_phase"]) == (severity, phase)
    assert ("worst phase" in verdict["text"]) == bool(phase)
    assert not phase or "worth your attention" not in verdict["text"]


def test_real_phase_is_found_where_it_was(live):
    time.sleep(1)
    start_ns = snapshot("a.json")["processes"][0]["duration_ns"]
    tell(live, "a 1 400")
    end_ns = snapshot("a.json")["processes"][0]["duration_ns"]
    phase = wait_until(lambda: report_of(CAPTURE)["verdict"]["worst_phase"])
    assert start_ns < phase["start_ns"] + phase["duration_ns"] / 2 < end_ns
    assert phase["severity"] == "severe"
