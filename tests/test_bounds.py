"""Fixed memory, whatever the number of stacks and threads, and no lost waits."""
import re
import shutil
from pathlib import Path

from harness import (LIBRARY, NO_SAMPLES, host, preload_setting, program, read_json, run,
                     stacks_through, trace, waits_in, waits_of_crowd)
from launching import compiled

MIB = 1 << 20


def added_memory(command, traced, allocator="glibc"):
    """How much more a traced run had resident than a plain one, for hosts that print that."""
    return int(traced.stdout) - int(run(command, allocator).stdout)


def test_a_host_without_waits_gains_under_2_mib(allocator):
    command = [host("many_stacks")]
    assert added_memory(command, trace(command, allocator), allocator) < 2 * MIB


def test_a_full_table_keeps_totals_the_late_hot_stack_and_its_memory_bound():
    # Stacks of 256 frames fill the table after about 5,000, where shallow ones would take minutes.
    env = {"HEAPJAM_DEPTH": 256, "HEAPJAM_TOP": 1, "HEAPJAM_LOG": "off"}
    result = run([host("many_stacks"), 8000, 250, 500], preload=[LIBRARY], env=env, timeout=300)
    summary = " ".join(result.stderr.split())
    assert "8,500 waits" in summary
    assert re.search(r"#1 49\d waits .*? hot ", summary), summary
    assert re.search(r"no stack[^.]* [1-4],\d{3} waits", summary), summary
    assert added_memory([host("many_stacks")], result) < 32 * MIB


def test_100000_short_lived_threads_leak_nothing_and_lose_no_waits(allocator):
    result = trace([host("threads"), "short-lives"], allocator, timeout=300)
    assert waits_in(result.report, "wait_once") == 1000
    assert result.report["processes"][0]["threads"] == 100002
    # In the second half, new threads still touch a few more pages of the fixed table.
    # Under 100 bytes for each of its 50,000 threads.
    assert int(result.stdout) < 4 * MIB


def test_2000_threads_wait_at_once_and_none_is_lost(allocator):
    command = [host("crowd"), 2000]
    result = trace(command, allocator, timeout=300)
    waits = waits_of_crowd(result.report)
    # jemalloc unlocks a bin to fetch a slab, so one call can wait several times.
    assert waits == 2001 if allocator == "glibc" else waits >= 2001, waits
    assert stacks_through(result.report, "hold_lock", "holders")
    assert result.report["locks"][0]["threads"] == 2002  # with the main thread and the holder
    assert result.report["totals"]["unattributed_count"] == 0
    assert added_memory(command, result, allocator) < 32 * MIB


def calls_of(*command):
    """Each traced process's system calls, as strace prints them. A CPU sample would add some."""
    Path("calls").mkdir()
    result = run([program("strace"), "-ff", "-b", "execve", "-o", "calls/of", "-E",
                  preload_setting("glibc"), *command],
                 env={**NO_SAMPLES, "HEAPJAM_LOG": "%p.json"})
    assert result.status == 0, result.stderr
    calls = {path.suffix[1:]: path.read_text() for path in Path("calls").iterdir()}
    shutil.rmtree("calls")
    return calls


def test_dlclose_makes_no_more_system_calls_with_more_modules():
    def count(modules):
        plugins = [shutil.copy(host("libplugin.so"), f"./lib{i}.so") for i in range(modules)]
        calls = calls_of(host("loader"), "close-the-last-often", *plugins)
        [(pid, text)] = [each for each in calls.items() if 'write(1, "", 0)' in each[1]]
        assert waits_in(read_json(f"{pid}.json"), "wait_here") == 1
        return text.split('write(1, "", 0)')[1].count("rt_sigprocmask")
    assert count(200) == count(2)


def test_a_child_forked_during_dlclose_still_remembers_how_to_unwind():
    closing = compiled("libclosing.so", "void (*at_unload)(void); __attribute__((destructor)) "
                       "static void end(void) { at_unload(); }", "-shared", "-fPIC")
    calls = calls_of(host("loader"), "fork-during-dlclose", host("libplugin.so"), closing)
    [child] = [path.stem for path in Path().glob("*.json")
               if waits_in(read_json(path), "in_first") == 50]
    # Signals are blocked for each question to libunwind.
    assert calls[child].count("rt_sigprocmask(SIG_BLOCK") < 50
