"""heapjam tune. Gains here are of many times, so that no load on the machine can hide them."""
import json
import os
import re
import shlex
import signal
from pathlib import Path

import pytest

from harness import HEAPJAM, allocator_file, finish, host, run, started, wait_until
from launching import copy_heapjam, is_gone, script, static_program

ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}


def tune(*words, env=ONE_ARENA, heapjam=HEAPJAM, status=0, **options):
    result = run([heapjam, "tune", "--format", "json", *words], env=env, timeout=300, **options)
    assert result.status == status, result.stderr
    result.report = json.loads(result.stdout) if result.stdout else None
    return result


def by_name(report):
    return {candidate["name"]: candidate for candidate in report["candidates"]}


def staged(timed, always="", traced=None):
    """A command that contends when it is traced, and runs `timed` when it is not."""
    traced = traced or f"{shlex.quote(str(host('tune_blocked')))} 100"
    return script("staged", f'{always}\n[ -z "$HEAPJAM_CAPTURE" ] || exec {traced}\n{timed}')


def test_real_gain_is_found_and_its_environment_cures_the_host():
    env = {**ONE_ARENA, "GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.perturb=0"}
    report = tune("--runs", 3, host("tune_blocked"), 300, env=env).report
    assert report["conclusion"] == "gain" and report["recommendation"]["gain"] > 0.5
    assert report["confirmation"]["p_value"] <= 0.01
    assert report["baseline"]["waiting"]["threads_lost"] > 0.1

    arenas = by_name(report)["more arenas"]
    assert arenas["waiting"]["count"] == 0
    assert "glibc.malloc.perturb=0" in arenas["environment"]["GLIBC_TUNABLES"]
    for measure in "wall_ns", "cpu_ns", "peak_memory_bytes":
        assert len(arenas[measure]["samples"]) == 3
        assert 0 < arenas[measure]["min"] <= arenas[measure]["median"] <= arenas[measure]["max"]
    # It would block for an hour in one arena.
    cured = {name: value for name, value in env.items()
             if name not in report["recommendation"]["unset"]}
    cured.update(report["recommendation"]["environment"])
    assert run([host("tune_blocked"), 3600000], env=cured).status == 0


def test_text_ends_with_a_line_that_a_shell_takes():
    env = {**ONE_ARENA, "LD_PRELOAD": "libm.so.6"}
    allocator_file("jemalloc")
    command = staged('case $LD_PRELOAD in *jemalloc*) ;; *) sleep 0.3;; esac')
    result = run([HEAPJAM, "tune", "--runs", 1, command], env=env, timeout=300)
    assert re.search(r"^baseline +\d.* to .*MiB .* +[\d.]+$", result.stdout, re.MULTILINE)
    line = result.stdout.splitlines()[-1]
    assert run(["sh", "-c", f"{line} printenv LD_PRELOAD"]).stdout == "libjemalloc.so.2 libm.so.6\n"


@pytest.mark.parametrize("threaded", [True, False])
def test_host_without_contention_runs_once_and_gets_no_recommendation(threaded):
    command = script("counted", f"echo >>runs; {host('tune_blocked') if threaded else ''}")
    report = tune(command, env={}).report
    assert (report["conclusion"], report["recommendation"]) == ("no-contention", None)
    assert Path("runs").read_text() == "\n"


def test_all_goes_on_although_the_cost_is_negligible():
    report = tune("--all", "--runs", 1, host("tune_blocked"), env={}).report
    assert report["conclusion"] != "no-contention" and report["baseline"]["waiting"]["count"] == 0
    assert by_name(report)["less trimming"]["wall_ns"]["samples"]


def test_the_kernels_cost_alone_is_worth_the_findings_own_setting():
    command = staged('[ -n "$MALLOC_TRIM_THRESHOLD_" -a -z "$MALLOC_TOP_PAD_" ] || sleep 0.3',
                     traced=f"{host('curable')} batches 4")
    report = tune("--runs", 1, command, env={}).report
    assert report["baseline"]["waiting"]["findings"][0] == "heap-trimming"
    assert report["recommendation"]["name"] == "heap-trimming"
    assert report["recommendation"]["peak_memory_bytes"] > 0
    assert "with a peak memory of" in report["text"]
    assert (by_name(report)["heap-trimming"]["kernel"]["released_bytes"] <
            report["baseline"]["kernel"]["released_bytes"] / 10)


def test_a_close_result_says_how_many_runs_would_settle_it():
    """With more arenas, every fourth run is the slowest of all, and the others are the fastest."""
    command = staged('''
        [ "${MALLOC_ARENA_MAX:-1}" = 1 ] && exec sleep 0.4
        echo >>count; [ $(($(wc -l <count) % 4)) != 0 ] || sleep 1.5''')
    report = tune("--runs", 1, command).report
    assert report["conclusion"] == "no-gain"
    assert f"--runs {report['confirmation']['runs_to_settle']} would" in report["text"]


def test_a_candidate_that_was_fast_by_chance_is_not_recommended():
    command = staged('''
        [ "${MALLOC_ARENA_MAX:-1}" = 1 ] && exec sleep 0.3
        mkdir lucky || sleep 0.6''')
    report = tune("--runs", 1, command).report
    assert report["confirmation"]["name"] == "more arenas"
    assert (report["conclusion"], report["recommendation"]) == ("no-gain", None)


def test_runs_are_announced_interleaved_shuffled_and_untraced():
    result = tune("--runs", 6, staged(
        'echo "$MALLOC_ARENA_MAX,$MALLOC_TOP_PAD_,$GLIBC_TUNABLES,$LD_PRELOAD" >>timed',
        always="echo >>all"))
    announced = int(re.search(r"up to (\d+) more times", result.stderr)[1])
    unused = 0 if result.report["confirmation"] else 16
    assert len(Path("all").read_text()) == 1 + announced - unused

    timed = Path("timed").read_text().splitlines()
    size = len(result.report["candidates"]) + 1
    rounds = [timed[start:start + size] for start in range(0, 6 * size, size)]
    assert all(len(set(order)) == size and set(order) == set(rounds[0]) for order in rounds)
    assert any(order != rounds[0] for order in rounds)
    assert not any("libheapjam.so" in line for line in timed)
    assert sorted(os.listdir()) == ["all", "staged", "timed"]


def test_candidates_that_fail_or_overrun_are_shown_and_never_recommended():
    for name in "jemalloc", "tcmalloc":
        allocator_file(name)
    report = tune("--runs", 1, "--timeout", 3, staged('''
        [ "$MALLOC_ARENA_MAX" = 1 ] || { echo "no more" >&2; exit 3; }
        case $LD_PRELOAD in
        *jemalloc*) kill -ILL $$;;
        *tcmalloc*) trap "" TERM; sleep 1000 & echo $! >sleeper; wait;;
        ?*) exit 1;;
        esac
        [ -z "$GLIBC_TUNABLES$MALLOC_TOP_PAD_" ]''', always="ulimit -c 0")).report
    candidates = by_name(report)
    assert candidates["more arenas"]["problem"] == 'failed: it exited with status 3 ("no more")'
    assert candidates["jemalloc"]["problem"] == "failed: it was killed by SIGILL"
    assert candidates["tcmalloc"]["status"] == "overran"
    assert report["recommendation"] is None
    wait_until(lambda: is_gone(int(Path("sleeper").read_text())))


def test_finalist_that_fails_late_is_not_recommended():
    report = tune("--runs", 1, staged('''
        [ "$MALLOC_ARENA_MAX" = 1 ] && exec sleep 0.3
        [ -n "$MALLOC_ARENA_MAX" ] || exec sleep 0.3
        echo >>count; [ "$(wc -l <count)" -lt 9 ]''')).report
    assert by_name(report)["more arenas"]["status"] == "failed"
    assert report["recommendation"] is None


def test_the_run_without_the_users_settings_is_tried_and_spelled_for_a_shell():
    env = {**ONE_ARENA, "MALLOC_TOP_PAD_": "1",
           "GLIBC_TUNABLES": "glibc.malloc.mxfast=0:glibc.pthread.rseq=0"}
    command = staged('[ -z "${MALLOC_TOP_PAD_+set}" ] || sleep 0.3')
    result = run([HEAPJAM, "tune", "--runs", 1, command], env=env, timeout=300)
    line = result.stdout.splitlines()[-1]
    left = run(["sh", "-c", f"{line} env"], env=env).stdout.splitlines()
    assert [each for each in left if re.match("MALLOC|GLIBC", each)] == [
        "GLIBC_TUNABLES=glibc.pthread.rseq=0"]


def test_fewer_arenas_and_huge_pages_are_tried_as_the_findings_spell_them():
    traced = f"{shlex.quote(str(host('curable')))} batches 100"
    report = tune("--runs", 1, staged("true", traced=traced), env={}).report
    candidates = by_name(report)
    assert candidates["fewer arenas"]["environment"] == {"MALLOC_ARENA_MAX": "1"}
    assert report["baseline"]["waiting"]["findings"][0] == "heap-trimming"
    assert "less trimming" in candidates and "heap-trimming" not in candidates
    mode = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    assert ("huge pages" in candidates) == (mode.exists() and "[madvise]" in mode.read_text())
    assert "default settings" not in candidates


def test_a_lean_candidate_is_recommended_over_a_large_one_that_is_hardly_faster():
    """What is hardly faster goes by the baseline's first time, so a long one leaves a margin."""
    for name in "jemalloc", "tcmalloc":
        allocator_file(name)
    report = tune("--runs", 1, staged("""
        case $MALLOC_ARENA_MAX,$LD_PRELOAD$GLIBC_TUNABLES$MALLOC_TOP_PAD_ in
        *jemalloc*) sleep 0.35;;
        *tcmalloc*) dd if=/dev/zero of=/dev/null bs=48M count=1 & sleep 0.3; wait;;
        1,) mkdir first && sleep 5; sleep 0.8;;
        *) sleep 0.8;;
        esac""")).report
    assert report["recommendation"]["name"] == "jemalloc"


def test_status_other_than_0_is_fine_if_it_stays():
    command = script("fails", f"{host('tune_blocked')} 300; exit 7")
    result = tune("--runs", 1, command)
    assert "status 7" in result.stderr and result.report["conclusion"] == "gain"


def test_command_that_cannot_be_repeated_ends_the_experiment():
    result = tune(staged("exit 1"), status=1)
    assert "in the same way" in result.stderr
    assert (result.report["conclusion"], result.report["recommendation"]) == ("unfinished", None)


@pytest.mark.parametrize("form", ["text", "json"])
def test_control_c_prints_what_is_known(form):
    command = staged('''
        echo >>count; [ "$(wc -l <count)" -lt 12 ] || { echo $$ >pid; exec sleep 1000; }''')
    with started([HEAPJAM, "tune", "--format", form, command], env=ONE_ARENA) as process:
        pid = int(wait_until(lambda: Path("pid").exists() and Path("pid").read_text()))
        process.send_signal(signal.SIGINT)
        result = finish(process)
    assert result.status == -signal.SIGINT and is_gone(pid)
    if form == "json":
        report = json.loads(result.stdout)
        assert report["baseline"]["wall_ns"]["samples"] and report["recommendation"] is None
    else:
        assert re.search(r"^baseline +\d.*Stopped early", result.stdout, re.MULTILINE | re.DOTALL)


def test_every_run_reads_the_same_file_and_its_output_is_hidden():
    Path("input").write_text("same\n")
    command = staged("", always="cat >>seen; echo noise; echo noise >&2")
    result = run(["sh", "-c", '"$0" tune --runs 1 "$1" <input', HEAPJAM, command], env=ONE_ARENA)
    assert "noise\n" not in result.stdout + result.stderr
    size = len(re.findall(r"^  \w", result.stdout, re.MULTILINE))
    assert Path("seen").read_text().count("same\n") >= 2 * size + 2 > 2


def test_peak_memory_is_the_commands_own():
    report = tune("--runs", 1, staged("")).report
    assert report["baseline"]["peak_memory_bytes"]["max"] < 8 << 20


def test_jemalloc_gets_its_own_settings_and_keeps_the_users():
    env = {"MALLOC_CONF": "narenas:1,junk:false", "MALLOC_ARENA_MAX": "1"}
    command = staged("", traced=f"{host('forced')} 3 20")
    candidates = by_name(tune("--runs", 1, command, allocator="jemalloc", env=env).report)
    assert re.fullmatch(r"junk:false,narenas:([2-9]|\d\d+)",
                        candidates["more arenas"]["environment"]["MALLOC_CONF"])
    assert "jemalloc" not in candidates
    assert candidates["glibc"]["environment"]["LD_PRELOAD"] == ""
    assert int(candidates["glibc"]["environment"]["MALLOC_ARENA_MAX"]) >= 8
    assert "libjemalloc" in candidates["release stack"]["environment"]["LD_PRELOAD"]

    assert "bin_shards" in candidates["sharded bins"]["environment"]["MALLOC_CONF"]
    for name in "more arenas", "larger thread cache", "sharded bins":
        accepted = run([host("churn"), 2, 1], "jemalloc", env=candidates[name]["environment"])
        assert accepted.stderr == ""


def test_tcmalloc_gets_a_larger_cache():
    command = staged("", traced=f"{host('forced')} 3 20")
    candidates = by_name(tune("--runs", 1, command, allocator="tcmalloc", env={}).report)
    (variable,) = candidates["larger thread cache"]["environment"]
    assert variable == "TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES"
    assert "release stack" not in candidates


def test_candidates_override_settings_that_would_defeat_them():
    allocator_file("jemalloc")
    env = {**ONE_ARENA, "MALLOC_CONF": "narenas:1", "HEAPJAM_LOG": "log"}
    candidates = by_name(tune("--runs", 1, staged(""), env=env).report)
    assert candidates["jemalloc"]["environment"]["MALLOC_CONF"] == ""
    assert candidates["release stack"]["environment"]["HEAPJAM_LOG"] == "off"
    assert not Path("log").exists()


def test_allocator_that_was_not_loaded_is_not_timed():
    allocator_file("jemalloc")
    command = staged("", always='LD_PRELOAD=${LD_PRELOAD%% *}')
    jemalloc = by_name(tune("--runs", 1, command).report)["jemalloc"]
    assert jemalloc["status"] == "unusable" and jemalloc["wall_ns"] is None


def test_release_stack_works_from_a_path_with_a_space():
    heapjam = copy_heapjam("two words")
    candidate = by_name(tune("--runs", 1, staged(""), heapjam=heapjam).report)["release stack"]
    result = run(["cat", "/proc/self/maps"], env=candidate["environment"])
    assert "two words/libheapjam-release-stack.so" in result.stdout


def test_what_cannot_be_tuned_is_explained():
    assert "statically linked" in tune(static_program(), status=1).stderr
    assert "'nonesuch'" in tune("nonesuch", status=127).stderr
    assert "SIGKILL" in tune("sh", "-c", "kill -KILL $$", status=1).stderr
    assert "overran" in tune("--timeout", 0.1, "sleep", 1000, status=1).stderr
    assert "--runs" in tune("--runs", 0, "true", status=2).stderr
