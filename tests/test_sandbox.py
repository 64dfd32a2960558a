"""A host that installs a seccomp filter is never killed for a system call of heapjam's."""
import functools
import signal
from pathlib import Path

import pytest

from attaching import assert_sees_three_waits, attached, detach
from harness import (HEAPJAM, LIBRARY, documented_calls, finish, host, in_namespaces, program,
                     read_json, report_of, run, started, system_call_numbers, trace, wait_until,
                     waits_in)
from launching import NOBODY, copy_heapjam, heapjam_run, needs_root

LOSSES = "seccomp filter forbids some of heapjam's system calls"


def sandboxed(when, names, how="syscall"):
    return [host("sandboxed"), how, when, *map(numbers().get, names)]


numbers = functools.cache(system_call_numbers)


@functools.cache
def unneeded_calls(when, allocator="glibc"):
    """Those of heapjam's that the host does without."""
    status = -signal.SIGTERM if when == "before-a-signal" else 0
    names = [name for name in sorted(documented_calls())
             if run(sandboxed(when, [name]), allocator, stdin="x").status == status]
    assert {"getrusage", "flock", "ptrace"} <= set(names)
    return names


def waits_of(report):
    """Without the calls that check an address, a stack has no callers."""
    return report["totals"]["count"]


@pytest.mark.parametrize("how", ["prctl", "syscall", "dlsym"])
@pytest.mark.parametrize("when", ["first", "later"])
def test_every_call_that_the_host_can_spare_is_forbidden(when, how, allocator):
    command = sandboxed(when, unneeded_calls(when, allocator), how)
    report = heapjam_run(*command, allocator=allocator).report
    assert waits_of(report) >= 3
    assert any(LOSSES in remark and "CPU time" in remark for remark in report["remarks"])

    result = run(command, allocator, [LIBRARY], {"HEAPJAM_CAPTURE": "capture"})
    assert (result.status, result.stdout) == (0, "waited\n")
    [log] = Path().glob("heapjam.*.log")
    assert waits_of(report_of("capture")) >= 3 and LOSSES in log.read_text()


@pytest.mark.parametrize("when", ["first", "later", "before-a-signal"])
def test_each_call_is_forbidden_alone(when):
    names = {}
    for name in unneeded_calls(when):
        result = run(sandboxed(when, [name]), preload=[LIBRARY], env={"HEAPJAM_CAPTURE": name})
        assert result.status == (-signal.SIGTERM if when == "before-a-signal" else 0), name
        names[result.pid] = name
    processes = report_of(*unneeded_calls(when))["processes"]
    recorded = {names[each["pid"]] for each in processes if waits_of(each) >= 3}
    assert recorded == set(unneeded_calls(when))


def test_the_summary_needs_only_one_of_the_calls_behind_fstat():
    result = run(sandboxed("later", ["fstat", "clone", "getrusage"]), preload=[LIBRARY])
    assert "3 waits" in result.stderr and LOSSES in result.stderr


def test_returned_memory_is_not_called_free_of_cost_without_the_count_of_faults():
    result = heapjam_run(*sandboxed("before-unmapping", ["getrusage"]))
    kernel = result.report["kernel"]
    assert kernel["released_bytes"] and not kernel["measured"]


def test_a_filter_that_forbids_nothing_of_ours_costs_nothing():
    report = trace(sandboxed("first", ["reboot"])).report
    assert waits_in(report, "wait_here") == 3 and LOSSES not in "".join(report["remarks"])


@pytest.mark.parametrize("when", ["before-exec", "before-spawn", "before-system"])
def test_the_next_program_knows_the_filter(when):
    report = heapjam_run(*sandboxed(when, ["getrusage", "sched_getaffinity", "uname"])).report
    assert waits_in(report, "wait_here") == 3
    assert any(LOSSES in remark for remark in report["remarks"])


def test_a_host_with_one_thread_stays_silent():
    result = run(sandboxed("alone", ["getrusage"]), preload=[LIBRARY])
    assert (result.status, result.stderr, list(Path().iterdir())) == (0, "", [])


def test_strict_mode():
    result = run(sandboxed("in-strict-mode", []), preload=[LIBRARY])
    assert (result.status, result.stdout) == (0, "strict\n")


@pytest.mark.parametrize("how", ["prctl", "syscall", "dlsym"])
def test_a_filter_that_comes_while_attached(how):
    with started(sandboxed("when-told", unneeded_calls("when-told"), how)) as process:
        process.stdout.readline()
        with attached(process.pid) as heapjam:
            process.stdin.write("x")
            process.stdin.flush()
            assert process.stdout.readline() == "waited\n", finish(process)
            report = detach(heapjam)
        assert finish(process).status == 0
    assert waits_of(report) >= 3 and any(LOSSES in remark for remark in report["remarks"])


def test_a_filter_that_comes_at_any_step_of_attaching():
    """heapjam is stopped just after one of its writes, and the host installs the filter then."""
    for number in range(1, 30):
        with started(sandboxed("when-told", unneeded_calls("when-told"))) as process:
            process.stdout.readline()
            stop = [program("strace"), "-D", "-o", "calls", "-e", "trace=pwrite64", "-e",
                    f"inject=pwrite64:signal=STOP:when={number}"]
            Path("calls").write_text("")
            with started([*stop, HEAPJAM, "attach", "-o", "off", process.pid]) as heapjam:
                wait_until(lambda: "stopped by" in Path("calls").read_text())
                process.stdin.write("x")
                process.stdin.flush()
                assert process.stdout.readline() == "waited\n", number
                heapjam.send_signal(signal.SIGCONT)
                assert "installed a seccomp filter before" in finish(heapjam).stderr
            assert finish(process).status == 0


def test_attach_needs_no_call_beyond_those_that_are_documented():
    own = {"nanosleep", "clone3", "brk", "set_robust_list", "rseq", "getrandom", "execve",
           "arch_prctl", "set_tid_address", "access", "readlink", "rt_sigreturn"}
    others = sorted(set(numbers()) - documented_calls() - own)
    launcher = [*sandboxed("before-command", others), "--"]
    with started([*launcher, host("on_demand")]) as process:
        assert_sees_three_waits(process, process.pid, "--despite-seccomp")
        assert finish(process).status == 0


@needs_root
@pytest.mark.parametrize("way", ["preload", "run"])
def test_chromium_with_its_sandbox(way, public_folder):
    in_namespaces("--net")
    heapjam = copy_heapjam("bin")
    Path("page.html").write_text('<script>document.write(6 * 7 + "done")</script>')
    tracing = {"preload": ["env", f"LD_PRELOAD={heapjam.with_name(LIBRARY.name)}"],
               "run": [heapjam, "run", "-q", "-o", "run.json", "--"]}[way]
    result = run(["unshare", "--net", *NOBODY, "env", f"HOME={public_folder}", *tracing,
                  program("chromium"), "--headless", "--disable-gpu",
                  "--disable-background-networking", f"--user-data-dir={public_folder}/profile",
                  "--dump-dom", f"file://{public_folder}/page.html"])
    assert "42done" in result.stdout and "CRASHING" not in result.stderr, result.stderr
    if way == "run":
        assert len(read_json("run.json")["processes"]) > 1
