"""A report of several programs says whose each thing is."""
import json
import re
import shutil
from pathlib import Path

from harness import HEAPJAM, host, report_of, run
from launching import heapjam_run
from reports import MS, SECOND, cheap_kernel, cpu, heapjam, words, write_report


def twins():
    """Two programs with the same code, of which the second has nearly all the waiting."""
    for name in "first", "second":
        shutil.copy(host("forced"), name)
    return heapjam_run("sh", "-c", "./first 2 5; ./second 3 200")


def test_programs_with_the_same_code_keep_their_own_stacks_locks_and_findings():
    result = twins()
    report = result.report
    for name in "stacks", "locks", "holders":
        assert {each["program"]: each["count"] for each in report[name]} == {
            "first": 2, "second": 3}
    assert [Path(stack["frames"][0]["module"]).name for stack in report["stacks"]] == [
        "second", "first"]
    assert report["findings"][0]["program"] == "second"
    assert re.search(r"Of the waiting, >?\d+% was in second", report["verdict"]["text"])
    assert result.stderr.startswith("heapjam: second, first (2 processes)")
    assert "long-holder in second: " in result.stderr
    assert re.search(r"^#1 .* in second$", result.stderr, re.M)
    assert report_of("run.json")["stacks"] == report["stacks"]
    assert [line.split(";")[0] for line in heapjam("report", "-f", "folded", "run.json").split("\n")
            if "wait_in_malloc" in line][:2] == ["second", "first"]


def test_diff_and_prometheus_name_the_programs():
    twins()
    Path("run.json").rename("before.json")
    heapjam_run("sh", "-c", "./first 30; ./second 3")
    changes = json.loads(heapjam("diff", "--totals", "-f", "json", "before.json", "run.json"))
    assert {each["program"]: each["change"] for each in changes["stacks"]} == {
        "first": "grew", "second": "unchanged"}
    assert " in first" in heapjam("diff", "--totals", "before.json", "run.json")
    assert 'program="first+second"' in heapjam("report", "-f", "prometheus", "run.json")


def test_its_text_log_is_replaced_by_the_next():
    for _ in range(2):
        run([HEAPJAM, "run", "-o", "log", "sh", "-c", '"$0"; "$0"', host("forced")])
    assert [path.name for path in Path().iterdir()] == ["log"]


def test_processes_rank_by_their_whole_cost_and_the_unseen_have_no_count():
    def process(name, **totals):
        return {"pid": len(name), "command": [name], "threads": 2, "duration_ns": SECOND,
                "cpu_ns": SECOND, "totals": totals}
    blind = {"mimalloc": "/lib/libmimalloc.so"}
    write_report("in.json", [], **cheap_kernel(), **cpu(),
                 missing_processes=[{"program": "/bin/go"}],
                 processes=[process("unseen", unseen_allocators=blind, unmeasured_allocators=blind),
                            process("waiting", count=900, wait_ns=100 * MS),
                            process("trimming", cpu_cost_ns=600 * MS)])
    assert words("report", "in.json").endswith(
        "trimming no waits, allocator 60% of 1.0 s CPU time "
        "pid 7, 2 threads, 1.0 s: waiting 900 waits, 100 ms of waiting, little CPU time in the "
        "allocator pid 6, 2 threads, 1.0 s: unseen waits not seen, not every cost measured "
        "not traced: go")


def test_the_processes_of_a_server_are_one_program_whatever_their_titles():
    titled = 'for title in "db: reader" "db: writer /a"; do (exec -a "$title" "$0"); done'
    for options in [], ["--arguments"]:
        report = heapjam_run(*options, "bash", "-c", titled, host("forced")).report
        assert [(stack["program"], stack["count"]) for stack in report["stacks"]] == [("db", 14)]
