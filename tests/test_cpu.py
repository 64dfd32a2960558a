"""The CPU time inside the allocator's calls, and the verdict over all three costs."""
import json
import os
import re
from pathlib import Path

import pytest

from attaching import attached, detach
from harness import (HEAPJAM, LIBRARIES, LIBRARY, NO_SAMPLES, ONE_ARENA, SOURCE, allocator_file,
                     host, in_namespaces, program, read_json, report_of, run, stacks_through,
                     started, trace)
from launching import compiled, under_run
from reports import (MS, SECOND, cheap_kernel, costly_kernel, cpu, heapjam, sampled, stack, words,
                     write_report)


def working(*arguments):
    return [host("working"), *arguments]


def assert_true_share(report, line):
    """Five standard errors leave chance out. Counting preempted threads would double the time."""
    own = json.loads(line)
    assert report["cpu"]["measured"]
    assert 0 < report["cpu"]["share_error"] < 0.12
    assert report["cpu"]["share"] == pytest.approx(own["inside_ns"] / own["cpu_ns"],
                                                   abs=2.5 * report["cpu"]["share_error"])


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "mimalloc"])
def test_one_thread_under_run_gets_its_share_its_line_and_its_allocator(allocator):
    result = under_run(working("share", 60, 800), allocator)
    report = result.report
    assert_true_share(report, result.stdout)
    assert (report["allocator"]["name"], report["allocator"]["coverage"]) == (allocator, "full")
    assert (report["verdict"]["severity"], report["verdict"]["lock_severity"]) == (
        "severe", "negligible")
    first = report["cpu_stacks"][0]
    assert (first["operation"], first["frames"][0]["function"]) == ("calloc", "clear_blocks")
    assert [size["min"] <= 30000 <= size["max"] for size in first["size_classes"]] == [True]
    assert report["totals"]["count"] == 0 and report["stacks"] == []
    assert re.search(r"^Severe: .*^allocator-work: .*^  Try: .*^CPU #1 .*clear_blocks",
                     result.stderr, re.M | re.S)


def test_threads_that_are_preempted_inside_a_call_use_no_cpu_time():
    one_cpu = [program("taskset"), "-c", min(os.sched_getaffinity(0))]
    result = trace([*one_cpu, *working("share", 40, 2000, 8)])
    assert_true_share(result.report, result.stdout)


def test_a_thread_that_sleeps_for_a_lock_uses_none_either():
    report = trace([host("long_hold")]).report
    waiters = {json.dumps(each["frames"]) for each in report["stacks"]}
    assert report["totals"]["wait_ns"] > 100 * MS
    assert sum(each["wait_ns"] for each in report["cpu_stacks"]
               if json.dumps(each["frames"]) in waiters) < report["totals"]["wait_ns"] / 4


def test_spinning_and_waking_are_not_counted_again_as_own_work():
    report = trace([host("churn"), 2, 1000], env=ONE_ARENA).report
    times = report["cpu"]
    assert 0 < times["locking_ns"] <= times["time_ns"] - times["own_ns"]
    assert report["verdict"]["cpu_share"] <= 1


def test_one_long_call_shows_with_its_length():
    result = under_run(working("trim", 400))
    [trim] = [each for each in result.report["cpu_stacks"] if each["operation"] == "malloc_trim"]
    assert trim["frames"][0]["function"] == "trim_once"
    assert trim["max_wait_ns"] == pytest.approx(json.loads(result.stdout)["inside_ns"], rel=0.3,
                                                abs=12 * MS)
    assert trim["max_wait_ns"] > 12 * MS


def test_attach_samples_too():
    with started(working("cued", 60, 800, 2)) as process:
        before = json.loads(process.stdout.readline())
        with attached(process.pid) as attach:
            process.stdin.write("\n")
            process.stdin.flush()
            after = json.loads(process.stdout.readline())
            report = detach(attach)
    assert_true_share(report, json.dumps({key: after[key] - before[key] for key in after}))
    assert stacks_through(report, "clear_blocks", "cpu_stacks")


def test_windows_add_up_and_top_shows_the_samples():
    with started(working("cued", 60, 300, 1), preload=[LIBRARY],
                 env={"HEAPJAM_CAPTURE": "live", "HEAPJAM_LOG": "off"}) as process:
        process.stdout.readline()
        for name in "first.json", "second.json":
            process.stdin.write("\n")
            process.stdin.flush()
            process.stdout.readline()
            heapjam("report", "-o", name, "live")
        top = heapjam("top", "--updates", 1, "live")
    assert re.search(r"^Own work: .*% of the CPU time.*SAMPLES/S.*calloc .*clear_blocks", top,
                     re.M | re.S)
    first, second = (read_json(name)["cpu"]["samples"] for name in ("first.json", "second.json"))
    window = json.loads(heapjam("diff", "-f", "json", "first.json", "second.json"))["after"]["cpu"]
    assert window["samples"] == second - first > 0 and 0.25 < window["share"] < 0.95


def test_a_plain_preload_speaks_of_one_thread_only_if_its_allocator_is_costly():
    for quiet in working("share", 0, 300), working("share", 60, 50):
        assert (run(quiet, preload=[LIBRARY]).stderr, os.listdir()) == ("", [])
    assert "\nSevere: " in run(working("share", 60, 500), preload=[LIBRARY]).stderr


def test_a_short_process_does_not_look_for_the_clock():
    run([program("strace"), "-o", "calls", "-E", f"LD_PRELOAD={LIBRARY}", "/bin/true"])
    calls = Path("calls").read_text()
    assert "libheapjam" in calls and "/maps" not in calls and "clock_getres" not in calls


@pytest.mark.parametrize("ms", [1, 400])
def test_a_cheap_program_with_one_thread_is_negligible_in_a_few_lines(ms):
    result = under_run(working("share", 0, ms), "jemalloc")
    assert (result.report["verdict"]["severity"], result.report["allocator"]["name"]) == (
        "negligible", "jemalloc")
    assert result.report["processes"][0]["cpu_ns"] >= ms * MS
    assert len(result.stderr.splitlines()) == 3 and "#1" not in result.stderr


def test_many_short_processes_are_added_up():
    """Their lengths differ, or the ticks could find each one at the same point."""
    script = 'for i in $(seq 80); do "$0" share 60 $((6 + i % 11)); done'
    result = under_run(["sh", "-c", script, host("working")])
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    cpu_ns = sum(process["cpu_ns"] for process in result.report["processes"])
    assert result.report["verdict"]["severity"] == "severe" and cpu_ns > 800 * MS
    assert result.report["findings"][0]["id"] == "allocator-work"
    assert_true_share(result.report, json.dumps(
        {"inside_ns": sum(line["inside_ns"] for line in lines), "cpu_ns": cpu_ns}))


def test_short_processes_get_advice_for_their_settings():
    script = 'for i in $(seq 80); do "$0" sparse-blocks-alone $((6 + i % 11)); done'
    report = under_run(["sh", "-c", script, host("curable")], env={"MALLOC_PERTURB_": 9}).report
    assert report["cpu"]["unattributed_count"] > report["cpu"]["samples"] / 2
    assert report["findings"][0]["environment"] == {"MALLOC_PERTURB_": "0"}


def test_a_findings_figures_are_the_totals_though_recording_began_late():
    result = run([HEAPJAM, "run", "-q", "-o", "run.json", host("mapping"), "churn", 1000, "alone"])
    report = read_json("run.json")
    assert result.status == 0 and report["processes"][0]["threads"] == 1
    kernel, evidence = report["kernel"], report["findings"][0]["evidence"]
    with_stacks = sum(stack["released_bytes"] for stack in report["kernel_stacks"])
    assert with_stacks < kernel["released_bytes"]
    given_back = re.search(r"gave (.*?) back", evidence)[1]
    assert f"on {given_back} given back" in words("report", "run.json")


@pytest.mark.parametrize("script", ['exec "$@"', '"$@"; true'])
def test_a_busy_process_that_is_killed_unrecorded_is_no_all_clear(script):
    run([HEAPJAM, "run", "-o", "run.json", "sh", "-c", script, "sh", program("prlimit"), "--cpu=1",
         *working("share", 0, 9000)])
    report = read_json("run.json")
    assert (report["verdict"]["severity"], report["cpu"]["measured"]) == ("unknown", False)


@pytest.mark.parametrize("limit", ["--as=100000000", "--fsize=100000"])
def test_one_thread_with_no_room_for_a_capture_is_still_sampled_and_fails_no_gate(limit):
    result = run([HEAPJAM, "run", "-q", "--fail-above", 0, "-o", "run.json", program("prlimit"),
                  limit, *working("share", 60, 800)])
    assert result.status == 0 and result.stderr.count("\n") == 1, result.stderr
    assert_true_share(read_json("run.json"), result.stdout)


def test_direct_calls_of_mimalloc_are_owned_up_to():
    source = "void *mi_malloc(long); void mi_free(void *);" \
             "int main(void) { for (long i = 0; i < 300000000; i++) mi_free(mi_malloc(9)); }"
    direct = compiled("direct", source, "-x", "none", allocator_file("mimalloc"))
    assert_not_measured(under_run([direct]).report)


def test_a_minor_finding_is_not_the_thing_to_try():
    findings = [{"id": "heap-trimming", "text": "It trims.", "gain_ns": 60 * MS},
                {"id": "allocator-work", "text": "It works.", "gain_ns": 400 * MS}]
    path = write_report("in.json", [], findings=findings, **cpu(sampled("parse main", 100)))
    assert report_of(path)["findings"][0]["id"] == "allocator-work"


def assert_not_measured(report):
    assert (report["cpu"]["measured"], report["cpu"]["share"]) == (False, None)
    assert report["verdict"]["severity"] != "negligible"
    assert re.search(r"own work.* not measured", report["verdict"]["text"])


def test_a_time_namespace_is_sampled_unless_the_process_could_leave_it():
    inside = in_namespaces("--time", "--fork")
    assert_not_measured(under_run(working("share", 60, 200), prefix=inside).report)
    result = under_run(working("share", 60, 800),
                       prefix=[*inside, program("setpriv"), "--bounding-set=-sys_admin"])
    assert_true_share(result.report, result.stdout)


def test_a_child_whose_clock_has_stopped_says_so():
    in_namespaces("--time", "--fork")
    assert_not_measured(under_run(working("leave", 60, 200), prefix=in_namespaces()).report)


def test_sampling_can_be_turned_off():
    assert_not_measured(trace(working("share", 60, 100, 1), env=NO_SAMPLES).report)


@pytest.mark.parametrize("name", ["version-1.capture", "version-2.capture", "version-2.json"])
def test_an_old_file_says_not_measured(name):
    path = SOURCE / "tests/data" / name
    assert_not_measured(report_of(path))
    assert "own work not measured" in words("report", path)
    assert "Own work not measured not measured" in words("diff", path, path)


def test_what_could_not_be_measured_is_no_all_clear_but_a_stored_verdict_stays():
    old = report_of(write_report("old.json", [], **cheap_kernel()))["verdict"]
    new = report_of(made("new.json", measured=False))["verdict"]
    assert (old["severity"], new["severity"]) == ("negligible", "unknown")
    assert all("own work was not measured" in verdict["text"] for verdict in (old, new))


def made(path, *stacks, waits=(), seconds=1, busy=1, kernel=None, **fields):
    process = {"pid": 42, "command": ["server"], "threads": 4, "ending": "exit",
               "duration_ns": seconds * SECOND, "cpu_ns": busy * SECOND}
    return write_report(path, list(waits), processes=[process], **(kernel or cheap_kernel()),
                        **cpu(*stacks, **fields))


@pytest.mark.parametrize("seconds", [10, 1000])
@pytest.mark.parametrize("percent, word", [(4, "Negligible"), (6, "Moderate"), (19, "Moderate"),
                                           (20, "Severe")])
def test_the_word_follows_from_the_percentage_however_idle_the_program(percent, word, seconds):
    verdict = report_of(made("in.json", sampled("parse main", percent * 25), seconds=seconds,
                             busy=10))["verdict"]
    assert re.search(rf"{word}: .*used about {percent}% of the CPU time", verdict["text"])
    assert verdict["cpu_share"] == percent / 100


def test_a_share_from_few_samples_says_how_rough_it_is():
    text = words("report", made("in.json", sampled("parse main", 20)))
    assert "Moderate: the allocator used roughly 8% of the CPU time (+/-4 points, from 20" in text


def test_the_three_costs_do_not_overlap():
    """The kernel's cost is 400 ms, of which 200 ms are inside the calls."""
    path = made("in.json", sampled("parse main", 100), kernel=costly_kernel(),
                system_ns=200 * MS, locking_ns=40 * MS)
    report = report_of(path)
    assert report["kernel"]["cost_ns"] == pytest.approx(400 * MS, rel=0.01)
    assert report["cpu"]["own_ns"] == 160 * MS
    assert report["verdict"]["cpu_share"] == pytest.approx(0.6, abs=0.01)


def test_own_work_fails_no_gate_on_waits_and_a_severe_wait_still_leads():
    busy = made("busy.json", sampled("parse main", 200))
    assert run([HEAPJAM, "diff", "--fail-above", 0, made("calm.json"), busy]).status == 0
    both = made("both.json", sampled("parse main", 200), waits=[stack("fill main", 99, SECOND)])
    assert re.search(r"^#1 .*^CPU #1 ", heapjam("report", both), re.M | re.S)


def test_every_format_has_the_samples_and_a_merge_adds_them_up():
    path = made("in.json", sampled("parse main", 100, "free", 30 * MS), sampled("load main", 25))
    assert "CPU #1 400 ms (80%) 100 samples 30 ms max free" in words("report", path)
    assert "CPU #2 100 ms (20%) 25 samples malloc" in words("report", path)
    assert "[CPU time];main;parse;free 100\n" in heapjam("report", "-f", "folded", path)
    assert re.search(r"^heapjam_allocator_cpu_seconds_total{.*} 0\.5",
                     heapjam("report", "-f", "prometheus", path), re.M)
    heapjam("report", "-o", "out.pprof", path)
    top = run([program("go"), "tool", "pprof", "-top", "-sample_index=cpu", "out.pprof"]).stdout
    assert re.search(r"400ms +80.* parse", top)
    merged = report_of(path, made("other.json", sampled("load main", 25)))
    assert (merged["cpu"]["samples"], merged["cpu"]["share"]) == (150, 0.3)
    assert [each["count"] for each in merged["cpu_stacks"]] == [100, 50]


def test_diff_tells_a_change_in_samples_from_chance():
    found = json.loads(heapjam(
        "diff", "-f", "json", made("a.json", sampled("parse main", 20), sampled("load main", 3)),
        made("b.json", sampled("parse main", 100), sampled("load main", 6))))
    assert [each["change"] for each in found["cpu_stacks"]] == ["grew", "unchanged"]
    assert (found["before"]["severity"], found["after"]["severity"]) == ("moderate", "severe")


def test_a_program_that_exits_with_its_stack_misaligned_is_unharmed():
    assert "GNU C Library" in under_run([LIBRARIES / "libc.so.6"]).stdout
