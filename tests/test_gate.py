"""The gates of `run` and `diff`, and the verdict on a run with one severe process."""
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from harness import HEAPJAM, SOURCE, allocator_file, host, report_of, run
from launching import heapjam_run, script, static_program
from reports import (BLIND, MS, SECOND, cheap_kernel, costly_kernel, cpu, sampled, stack,
                     write_report)

IDLE_PARENT = """
import subprocess, sys, threading, time
threading.Thread(target=time.sleep, args=[0]).start()
start = time.monotonic()
subprocess.run(sys.argv[1:], check=True)
time.sleep(4 * (time.monotonic() - start))
"""


def process(name, start_ms, ms, count=0, wait_ms=0, **totals):
    return {"pid": 100 + start_ms, "command": [name], "threads": 2, "duration_ns": ms * MS,
            "start_realtime_ns": SECOND + start_ms * MS,
            "totals": {"count": count, "wait_ns": int(wait_ms * MS),
                       "max_wait_ns": int(wait_ms * MS) // max(count, 1), **totals}}


def tree(path, *processes, **fields):
    """A report of these processes, beside an idle one that runs for 100 s."""
    keys = "count", "wait_ns", "unfinished_ns"
    return write_report(path, [], processes=[process("runner", 0, 100_000), *processes], totals={
        key: sum(each["totals"].get(key, 0) for each in processes) for key in keys}, **fields)


def diff(before, after, *options, limit=0.1):
    return run([HEAPJAM, "diff", "--fail-above", limit, *options, before, after])


def test_an_idle_threaded_parent_does_not_dilute_its_child():
    result = heapjam_run("--fail-above", 0.3, sys.executable, "-c", IDLE_PARENT, host("forced"), 1,
                         400, status=124)
    assert result.report["totals"]["threads_lost"] < 0.3
    [child] = [each for each in result.report["processes"] if each["totals"]["count"]]
    assert f"in forced (pid {child['pid']}), which is above the limit" in result.stderr
    assert child["totals"]["wait_ns"] >= 400 * MS
    assert report_of("run.json")["processes"] == result.report["processes"]


@pytest.mark.parametrize("processes, name", [
    ([process("helper", 5, 3, 1, 2)], None),
    ([process("helper", 5, 3, 1, 2, long_ns=2 * MS)], None),
    ([process("helper", 5, 60, 2, 40)], None),
    ([process("helper", 5 * i, 3, *([1, 2] if i % 100 == 0 else [])) for i in range(3000)], None),
    ([process("job", 5, 30, 1, 20, long_ns=20 * MS)], "job (pid 105)"),
    ([process("job", 5, 300, 1, 200)], "job (pid 105)"),
    ([process("job", 5, 300, unfinished_ns=200 * MS)], "job (pid 105)"),
    ([process("worker", 5 * i, 4, 3, 2) for i in range(1, 41)], "40 processes of worker"),
    ([process("runner", 5 * i, 4, 3, 2) for i in range(1, 41)], "40 processes of runner"),
], ids=["brief", "brief hold", "by chance", "few unlucky", "held", "long", "unfinished", "workers",
        "forked workers"])
def test_only_a_part_that_waited_enough_is_judged(processes, name):
    result = diff(tree("before.json"), tree("after.json", *processes))
    verdict = report_of("after.json")["verdict"]
    assert (result.status, verdict["severity"] == "severe") == ((124, True) if name else (0, False))
    assert not name or (f"in {name}," in result.stderr and f"in {name}," in verdict["text"])


def test_a_severe_process_keeps_its_findings_in_a_merge():
    heapjam_run(host("forced"), 3, 100)
    idle = write_report("idle.json", [stack("main", 1000, 20 * SECOND)], seconds=100_000)
    merged = report_of(idle, "run.json")
    assert merged["totals"]["threads_lost"] < 0.01 and merged["verdict"]["severity"] == "severe"
    assert "in forced (pid" in merged["verdict"]["text"]
    assert "long-holder" in [finding["id"] for finding in merged["findings"]]


def test_a_severe_cost_in_the_kernel_is_not_diluted_either():
    merged = report_of(write_report("idle.json", [], seconds=1000, command="idle"),
                       write_report("busy.json", [], command="busy", **costly_kernel()))
    assert merged["verdict"]["severity"] == "severe"
    assert "in busy (pid 42), the allocator used about 40%" in merged["verdict"]["text"]


def test_the_whole_run_is_judged_however_little_it_waited():
    heapjam_run("--fail-above", 0, host("forced"), 1, status=124)


@pytest.mark.parametrize("glob, status", [("forced", 0), ("f*d", 0), ("alias", 0), ("force", 124),
                                          ("*/hosts/*", 0), ("20", 124)])
def test_a_program_is_left_out_by_name(glob, status):
    Path("alias").symlink_to(host("forced"))
    result = heapjam_run("--fail-above", 0.001, "--ignore", "other", "--ignore", glob, "./alias", 2,
                         20, status=status)
    assert ("leaves out alias" in result.stderr) == (status == 0)
    assert result.report["totals"]["count"] == 2


def test_a_script_is_left_out_by_its_own_name():
    tool = script("tool.py", "import threading; threading.Thread(target=id, args=[0]).start()",
                  f"{sys.executable} -u")
    command = ["--fail-above", 100, "--allocator", allocator_file("tbbmalloc"), tool, "data"]
    assert "used by tool.py" in heapjam_run("--ignore", "data", *command, status=125).stderr
    assert "leaves out tool.py" in heapjam_run("--ignore", "tool.py", *command).stderr


def test_the_option_that_the_gate_gives_lets_it_pass():
    odd = Path(shutil.copy(static_program(), "it's [odd]")).resolve()
    for command in ([odd], [script("s", "", static_program())],
                    ["--allocator", allocator_file("tbbmalloc"), host("churn"), 2, 10],
                    [host("steps"), "thread", f"namespace={host('libinside.so')}"],
                    ["sh", "-c", '"$0" 2; ulimit -f 100; "$1" 2 1', host("forced"), host("churn")]):
        failed = heapjam_run("--quiet", "--fail-above", 100, *command, status=125)
        options = shlex.split(" ".join(re.findall(r"add (--ignore .*)", failed.stderr)))
        shutil.copy("run.json", "stored.json")
        assert "leaves out" in heapjam_run("--fail-above", 100, *options, *command).stderr
        assert diff("stored.json", "stored.json").status == 125
        assert diff("stored.json", "stored.json", *options).status == 0


def test_ignoring_one_program_does_not_hide_another():
    shutil.copy(host("forced"), "other")
    result = heapjam_run("--fail-above", 0.001, "--ignore", "forced", "sh", "-c",
                         '"$0" 2 20; ./other 2 20', host("forced"), status=124)
    assert "in other (pid" in result.stderr


@pytest.mark.parametrize("before, after, status", [
    ((1000, 0.3, 1), (10000, 3, 10), 0), ((10000, 3, 10), (1000, 0.5, 1), 124),
    ((1, 0.00001, 1), (30, 0.02, 1), 0), ((1, 0.0001, 0.003), (1, 0.002, 0.003), 0),
    ((1000, 8, 1), (1000, 8.5, 1), 0), ((1000, 0.9, 1), (1000, 0.1, 1), 0),
], ids=["longer", "worse", "both tiny", "both brief", "both large", "better"])
def test_diff_fails_only_on_a_clear_rise(before, after, status):
    files = [write_report(name, [stack("main", count, int(waited * SECOND))], seconds)
             for name, (count, waited, seconds) in (("a.json", before), ("b.json", after))]
    result = diff(*files)
    assert result.status == status, result.stderr
    plain = run([HEAPJAM, "diff", *files])
    assert (plain.status, plain.stdout) == (0, result.stdout)


def test_diff_holds_each_program_to_its_own_past():
    known = process("known", 5, 1000, 100, 900)
    before = tree("before.json", known, process("calm", 2000, 1000))
    assert diff(before, before).status == 0
    assert diff(before, tree("renamed.json", {**known, "command": ["renamed"]})).status == 0
    for name in "calm", "new":
        after = tree("after.json", known, process(name, 2000, 1000, 100, 500))
        assert f"in {name} (pid" in diff(before, after).stderr
        assert diff(before, after, "--ignore", name).status == 0


def test_diff_fails_closed():
    before = write_report("before.json", [])
    heapjam_run("env", "-i", host("forced"))
    for after in (write_report("blind.json", [], allocator=BLIND), "run.json", "absent.json",
                  write_report("timeless.json", [stack("main", 100)], seconds=0)):
        assert diff(before, after).status == 125, after
    assert run([HEAPJAM, "diff", before, "absent.json"]).status == 1
    write_report("part.json", [], allocator={**BLIND, "coverage": "partial"})
    partial = diff(before, "part.json")
    assert partial.status == 0 and "not every kind of wait" in partial.stderr


def test_few_samples_do_not_excuse_a_rise_in_the_time_asleep():
    for name, waits in ("before.json", 0), ("after.json", 2):
        report = heapjam_run(host("forced"), waits, 200).report
        # Half of 8 ms of CPU time, in which the samples' error is at its largest.
        report["cpu"].update(samples=1, time_ns=4_000_000, locking_ns=0, system_ns=0)
        report["processes"][0]["cpu_ns"] = 8_000_000
        report["processes"][0]["totals"].update(cpu_cost_ns=4_000_000, locking_ns=0)
        Path(name).write_text(json.dumps(report))
    assert run([HEAPJAM, "diff", "--fail-on-rise", 5, "before.json", "after.json"]).status == 124


def test_the_documented_recipe_passes_and_then_catches_a_regression():
    page = (SOURCE / "docs/ci.md").read_text()
    level, rise = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[:2]
    store, check = rise.split("\n", 1)
    Path("ci").mkdir()

    def status(recipe, waits):
        script("load-test", f"exec {host('forced')} {waits} 200")
        return run(["sh", "-ec", recipe], env={"PATH": f"{HEAPJAM.parent}:/usr/bin:/bin"}).status

    assert [status(level, 0), status(level, 2)] == [0, 124]
    assert [status(store, 0), status(check, 0), status(check, 2)] == [0, 0, 124]
    assert "<title>" in Path("heapjam.html").read_text()
    assert report_of("heapjam.json.gz")["totals"]["count"] == 2


def costing(path, percent, seconds=100, waiting_seconds=0):
    """A program that keeps a CPU busy, and spends that share of it in the allocator."""
    return write_report(
        path, [stack("wait main", 1000, waiting_seconds * SECOND)] if waiting_seconds else [],
        processes=[{"pid": 7, "command": ["server"], "threads": 4, "duration_ns": seconds * SECOND,
                    "cpu_ns": seconds * SECOND}],
        allocators=[{"name": "glibc", "coverage": "full", "sampled": True}], **cheap_kernel(),
        **cpu(sampled("parse main", round(2.5 * seconds * percent))))


def rise(before, after, points, *options):
    return run([HEAPJAM, "diff", "--fail-on-rise", points, *options, before, after])


def test_the_gates_see_a_cost_that_is_no_wait():
    costly, cheap = [host("trimming_loop"), 300], ["sh", "-c", "sleep 0.1"]
    heapjam_run("--fail-on", "moderate", "-o", "before.json", *cheap)
    heapjam_run("--fail-above", 0.1, *costly)
    result = heapjam_run("--fail-on", "severe", "--quiet", *costly, status=124)
    assert "--fail-on severe is reached. Severe: the allocator used" in result.stderr
    assert rise("before.json", "run.json", 10).status == 124
    assert rise("run.json", "before.json", 10).status == 0
    assert "leaves out trimming_loop" in heapjam_run(
        "--fail-on", "moderate", "--ignore", "trimming_*", *costly).stderr


def test_fail_on_goes_by_the_verdict_and_leaves_the_commands_failure():
    heapjam_run("--fail-on", "severe", host("forced"), 1, 150, status=124)
    heapjam_run("--fail-on", "severe", "sh", "-c", '"$0" 1 150; exit 3', host("forced"), status=3)
    assert "moderate, severe" in heapjam_run("--fail-on", "mild", "true", status=125).stderr


def test_fail_on_cannot_pass_what_it_could_not_see():
    assert "add --ignore" in heapjam_run("--fail-on", "severe", static_program(), status=125).stderr
    assert "cannot pass" in heapjam_run("--fail-on", "severe", host("forced"), 0, status=125,
                                        env={"HEAPJAM_SAMPLES": 0}).stderr
    allocator_file("mimalloc")
    options = ["--fail-on", "severe", "--allocator", "mimalloc"]
    assert "whole cost of the allocator mimalloc" in heapjam_run(
        *options, host("trimming_loop"), 1, status=125).stderr


@pytest.mark.parametrize("before, after, points, status, text", [
    ({"percent": 2}, {"percent": 8}, 5, 124, "rose from 2.0% to 8.0%"),
    ({"percent": 2}, {"percent": 6}, 5, 0, ""),
    ({"percent": 30}, {"percent": 30}, 0, 0, ""),
    ({"percent": 2}, {"percent": 2, "waiting_seconds": 25}, 5, 124, "to 21.6%"),
    ({"percent": 40}, {"percent": 2, "waiting_seconds": 25}, 5, 0, ""),
    ({"percent": 20, "seconds": 1}, {"percent": 26, "seconds": 1}, 5, 0, "may be chance"),
])
def test_fail_on_rise_adds_the_costs_up(before, after, points, status, text):
    result = rise(costing("before.json", **before), costing("after.json", **after), points)
    assert result.status == status and text in result.stderr and (text or not result.stderr)


def test_a_rise_in_one_program_is_not_diluted_by_another():
    def run_with(path, cost_ms):
        return tree(path, {**process("build", 0, 100_000), "cpu_ns": 100 * SECOND},
                    {**process("server", 5, 2000, cpu_cost_ns=cost_ms * MS), "cpu_ns": 2 * SECOND},
                    **cheap_kernel(), **cpu())
    files = run_with("before.json", 40), run_with("after.json", 800)
    assert "in server (pid 105) rose from 2.0% to 40.0%" in rise(*files, 5).stderr
    assert rise(*files, 5, "--ignore", "server").status == 0


def test_fail_on_rise_cannot_pass_on_a_report_that_lacks_a_cost():
    older, newer = write_report("older.json", []), costing("newer.json", 2)
    for files in (older, newer), (newer, older), (newer, "absent.json"):
        assert rise(*files, 5).status == 125
