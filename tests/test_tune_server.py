"""heapjam tune --load. The servers are scripts, and the loads print what they are told to."""
import json
import os
import signal
from pathlib import Path

import pytest

from harness import HEAPJAM, finish, host, run, started, wait_until
from launching import is_gone, script

ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}


def server(before=""):
    """Notes its pid and each step in its life. It is ready when `state` has its arenas."""
    return script("server", f"""
        {before}
        echo $$ >pid; echo start >>steps
        trap 'sleep 0.02; rm -f state; echo stop >>steps; exit' TERM
        [ -z "$HEAPJAM_CAPTURE" ] || {host('tune_blocked')} 20
        echo "${{MALLOC_ARENA_MAX:-1}}" >next; mv next state
        echo listening
        while :; do sleep 1000 & wait; done""")


def tune(load, *options, command=None, status=0, ready=("--ready", "test -e state")):
    result = run([HEAPJAM, "tune", "--all", "--runs", 1, "--format", "json", "--load", load, *ready,
                  *options, "--", command or server()], env=ONE_ARENA, timeout=300)
    assert result.status == status, result.stderr
    assert is_gone(int(Path("pid").read_text()))
    result.report = json.loads(result.stdout) if result.stdout else None
    return result


def printing(in_one_arena, in_more):
    return f"""[ "$(cat state)" = 1 ] && printf '{in_one_arena}' || printf '{in_more}' """


def test_only_the_server_is_tuned_and_traced_and_each_run_is_warmed_up_and_stopped():
    load = f"""echo load >>steps; echo "$MALLOC_ARENA_MAX$LD_PRELOAD$HEAPJAM_CAPTURE" >>seen
               {host('forced')} 50; {printing('tps = 1,000.5', 'tps = 1370.685')}"""
    report = tune(load, "--maximize", "tps = ([0-9.,]+)").report
    steps = Path("steps").read_text().split()
    assert steps == ["start", "load", "load", "stop"] * (len(steps) // 4) and len(steps) > 4 * 16
    assert set(Path("seen").read_text().split()) == {"1"}
    assert 0 < report["baseline"]["waiting"]["count"] < 50
    assert (report["goal"], report["baseline"]["figure"]["median"]) == ("maximize", 1000.5)
    assert int(report["recommendation"]["environment"]["MALLOC_ARENA_MAX"]) > 1
    assert report["recommendation"]["gain"] == pytest.approx(0.37)
    assert len(report["confirmation"]["figure"]["samples"]) == 8 and "37% more" in report["text"]


def test_the_last_figure_is_minimized_in_one_unit():
    load = printing(r"p95: 0.1ms\r\n\377 p95: 1,5ms\r\n", r"p95: 9ms\r\n p95: 900us\r\n") + ">&2"
    report = tune(load, "--minimize", "p95: [0-9.,]+").report
    assert report["confirmation"]["baseline_figure"]["median"] == 1.5
    assert report["recommendation"]["gain"] == pytest.approx(0.4)


def test_without_a_pattern_it_is_the_loads_time_and_without_ready_the_load_is_tried():
    load = 'state=$(cat state) && { [ "$state" != 1 ] || sleep 0.2; }'
    report = tune(load, command=server("mkdir slow && sleep 1"), ready=()).report
    assert report["goal"] == "time" and report["baseline"]["figure"] is None
    assert report["recommendation"]["gain"] > 0.5


def test_a_server_that_detaches_is_stopped_too():
    daemon = script("daemon", f"setsid {server()} &")
    result = tune("echo 5", "--maximize", "nothing", command=daemon, status=1)
    assert Path("steps").read_text().split() == ["start", "stop"] and "nothing in" in result.stderr


@pytest.mark.parametrize("load, options, before, texts", [
    ("echo 'tps: 5'", ["--maximize", "tps = (.*)"], "",
     ["--maximize matches nothing", "--load printed:\n    tps: 5"]),
    ("echo 'tps: none'", ["--minimize", "tps: (.*)"], "", ["'none', which is not a number"]),
    ("echo 'tps: 0.0'", ["--maximize", "tps: (.*)"], "", ["--maximize is 0"]),
    ("echo refused; exit 3", [], "", ["--load exited with status 3", "    refused"]),
    ("true", ["--ready", "test -e state && nonesuch"], "", ["--ready exited with status 127"]),
    ("sleep 1000", ["--timeout", 2], "", ["--load overran the limit"]),
    ("true", ["--timeout", 2, "--ready", "echo not yet; false"], "",
     ["was not ready within 2.0 s", "The server printed:", "    listening", "    not yet"]),
    ("true", [], "echo $$ >pid; echo port taken >&2; exit 4",
     ["the server exited with status 4", "    port taken"]),
    ("true", [], "echo $$ >pid; trap '' TERM; echo 1 >state; exec sleep 1000",
     ["did not stop within 30.0 s"]),
])
def test_a_failure_names_its_cause_shows_the_output_and_leaves_no_server(load, options, before,
                                                                         texts):
    result = tune(load, *options, command=server(before), status=1)
    assert all(text in result.stderr for text in texts), result.stderr
    assert before or Path("steps").read_text().split() == ["start", "stop"]


def test_a_candidate_under_which_the_server_dies_is_out():
    command = server('[ "${MALLOC_ARENA_MAX:-1}" = 1 ] || exit 5')
    report = tune("echo 7", "--maximize", "7", command=command).report
    assert report["candidates"][0]["problem"] == (
        "failed: the server exited with status 5 before it was stopped")
    assert report["conclusion"] == "no-gain"


@pytest.mark.parametrize("ending, problem", [("kill -ABRT $$", "killed by SIGABRT"),
                                             ("exit 9", "status 9 when it was stopped")])
def test_a_candidate_under_which_the_server_stops_badly_is_out(ending, problem):
    command = server(f"""ulimit -c 0
        trap '[ "${{MALLOC_ARENA_MAX:-1}}" = 1 ] || {ending}' EXIT""")
    report = tune(printing(1, 2), "--maximize", ".", command=command).report
    assert problem in report["candidates"][0]["problem"] and report["recommendation"] is None


@pytest.mark.parametrize("goal, figures", [("--maximize", ("1200,500", "999,500")),
                                           ("--minimize", ("1,020", "0,980"))])
def test_a_comma_keeps_its_meaning(goal, figures):
    assert tune(printing(*figures), goal, ".+").report["recommendation"] is None


def test_a_server_that_was_there_before_gives_no_all_clear():
    result = run([HEAPJAM, "tune", "--ready", "true", "--load", "sleep 0.5", "sleep", 1000])
    assert result.status == 1 and "another server" in result.stderr


def test_control_c_ends_the_load_and_stops_the_server_cleanly():
    with started([HEAPJAM, "tune", "--ready", "test -e state", "--load",
                  "echo $$ >load; exec sleep 1000", server()]) as process:
        load = int(wait_until(lambda: Path("load").exists() and Path("load").read_text()))
        os.killpg(process.pid, signal.SIGINT)
        result = finish(process)
    assert result.status == -signal.SIGINT and "Stopped early" in result.stdout
    assert is_gone(load) and Path("steps").read_text().split() == ["start", "stop"]


@pytest.mark.parametrize("options, text", [
    (["--ready", "true"], "need --load"),
    (["--load", "true", "--maximize", "a", "--minimize", "b"], "not both"),
    (["--load", "true", "--maximize", "("], "not a regular expression")])
def test_bad_usage_starts_nothing(options, text):
    result = run([HEAPJAM, "tune", *options, server()])
    assert result.status == 2 and text in result.stderr and not Path("pid").exists()
