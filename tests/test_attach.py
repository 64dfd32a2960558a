"""heapjam attach: what it reports, and what it refuses."""
import os
import pty
import re
import shutil
import signal
import struct
from pathlib import Path

import pytest

from attaching import (assert_sees_three_waits, attach, attached, detach, force_waits, hooks_in,
                       is_in_the_stub, running, status_field, threads_of)
from building import build
from harness import (BUILD, HEAPJAM, LIBRARIES, LIBRARY, ONE_ARENA, SOURCE, finish, functions,
                     held_up, host, program, read_json, report_of, run, started, stacks_through,
                     system_call_of, wait_until, waits_in)
from launching import NOBODY, compiled, copy_heapjam, needs_root

AT_PLATFORM = 15
NO_CALL = "The process made no allocator call while heapjam was attached."
WAITS_FOR_INPUT = '#include <stdio.h>\nint main(void) { puts("ready"); fflush(0); getchar(); }'


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_each_attachment_has_exactly_its_own_waits_with_sizes_and_holders(allocator):
    with started([host("on_demand")], allocator) as process:
        for _ in range(3):
            report = assert_sees_three_waits(process, process.pid)
            [stack] = stacks_through(report, "wait_here")
            assert functions(stack)[:2] == ["wait_here", "main"] and not stack["truncated"]
            assert stack["operation"] == "malloc" and stack["size_classes"][0]["min"]
            assert stacks_through(report, "hold_lock", "holders")
            assert not report["locks"][0]["name"].startswith("0x")
            assert (report["allocator"]["name"], report["allocator"]["coverage"]) == (allocator,
                                                                                      "full")
            assert report["processes"][0]["threads"] == 2
        assert finish(process).status == 0


def test_the_hooks_come_out(allocator):
    with running("busy", allocator) as process:
        descriptors, threads = os.listdir(f"/proc/{process.pid}/fd"), threads_of(process.pid)
        with attached(process.pid) as heapjam:
            wait_until(lambda: hooks_in(process.pid))
            detach(heapjam)
        assert hooks_in(process.pid) == 0
        wait_until(lambda: threads_of(process.pid) == threads and
                   os.listdir(f"/proc/{process.pid}/fd") == descriptors)


def test_a_server_that_trims_gets_its_finding_although_its_heap_is_old():
    source = """
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(void) {
            /* Without a gap, what pthread_create() allocates might pin the top of the heap. */
            void *gap = malloc(16384), *above = malloc(16);
            free(gap);
            memset(malloc(300 << 20), 1, 300 << 20);
            puts("ready"), fflush(0);
            for (char *blocks[64];;) {
                for (int i = 0; i < 64; i++) blocks[i] = memset(malloc(65536), 1, 65536);
                for (int i = 0; i < 64; i++) free(blocks[i]);
            }
        }"""
    with started([compiled("trims", source)]) as process:
        process.stdout.readline()
        report = attach(process.pid, seconds=1).report
    assert report["findings"][0]["id"] == "heap-trimming"
    assert report["kernel"]["start_resident_bytes"] >= 300 << 20


@pytest.mark.parametrize("options", [["-fno-plt"], ["-no-pie", "-fno-pie"], ["-Wl,-z,now"],
                                     ["-Wl,--hash-style=sysv"]], ids=" ".join)
def test_a_host_that_is_linked_in_another_way(options):
    with started([build("on_demand.c", "-fno-builtin", *options)]) as process:
        assert_sees_three_waits(process, process.pid)


def test_a_host_with_no_free_address_below_libc():
    """Without randomisation, the stack is as near above it as it can be."""
    source = """
        #include <stdio.h>
        #include <sys/mman.h>
        __attribute__((constructor)) static void fill(void) {
            for (long page = (long)stdout & -65536, i = 0; i < 34000; i++)
                mmap((void *)(page - i * 65536), 65536, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        }"""
    filling = compiled("libfill.so", source, "-shared", "-fPIC")
    with started([program("setarch"), "-R", host("on_demand")], preload=[filling]) as process:
        assert_sees_three_waits(process, process.pid)


def test_a_host_whose_data_fills_its_last_page():
    Path("filler.c").write_text("_Alignas(65536) char filler[65536];")
    path = build("on_demand.c", "-fno-builtin", "-fcommon", "filler.c")

    def attaches_if_there_is_a_gap():
        """Between the strings that the kernel puts on the stack. Its size is random."""
        with started([path]) as process:
            force_waits(process, 1)
            facts = dict(struct.iter_unpack("QQ", Path(f"/proc/{process.pid}/auxv").read_bytes()))
            arguments = int(Path(f"/proc/{process.pid}/stat").read_text().split()[47])
            return arguments - facts[AT_PLATFORM] > 1000 and all(
                assert_sees_three_waits(process, process.pid) for _ in range(2))
    wait_until(attaches_if_there_is_a_gap)


def test_a_host_with_jemalloc_built_in():
    archive = LIBRARIES / "libjemalloc_pic.a"
    with started([build("on_demand.c", "-fno-builtin", "-Wl,--undefined=mallctl",
                        host("libhost-support.a"), archive, "-lm")]) as process:
        report = assert_sees_three_waits(process, process.pid)
    assert report["allocator"]["name"] == "jemalloc"


def test_a_host_that_makes_no_allocator_call_gets_a_report_that_says_so(allocator):
    with started([host("on_demand")], allocator) as process:
        for _ in "without the library", "with it":
            force_waits(process, 1)
            result = attach(process.pid, "--fail-above", 0.1, seconds=0.1)
            assert NO_CALL in result.report["remarks"]
            assert NO_CALL in " ".join(result.stderr.split())
            assert result.report["allocator"]["name"] == allocator
            assert NO_CALL not in assert_sees_three_waits(process, process.pid)["remarks"]


def test_a_host_that_is_wholly_stuck_is_no_all_clear():
    with running("stuck", env={}) as process:
        report = attach(process.pid, seconds=1).report
    assert report["totals"]["unfinished_count"] == 1 and report["locks"][0]["name"] == "arena 1"
    assert report["verdict"]["severity"] == "severe"


def test_a_stuck_lock_is_reported_and_holds_up_no_other_thread(allocator):
    with running("stuck-beside-a-worker", allocator) as process:
        report = attach(process.pid, seconds=1).report
        assert hooks_in(process.pid) == 0
        calls = [system_call_of(thread)[0] for thread in threads_of(process.pid)]
    assert report["totals"]["unfinished_count"] == 1 and NO_CALL not in report["remarks"]
    assert report["verdict"]["severity"] == "severe" and calls.count("futex") == 1


def test_a_host_whose_loader_stays_locked_runs_on_and_is_no_all_clear():
    source = WAITS_FOR_INPUT.replace("int main", "__attribute__((constructor)) void start")
    plugin = compiled("libslow.so", source, "-shared", "-fPIC")
    with running("in-a-constructor", plugin=plugin) as process:
        report = attach(process.pid, seconds=0.3).report
    assert report["verdict"]["severity"] == "unknown"
    assert "loader was locked" in report["allocator"]["note"]


def test_a_busy_time_before_the_first_call_is_left_out():
    source = """
        #include <stdio.h>
        #include <stdlib.h>
        #include <time.h>
        #include <unistd.h>
        int main(void) {
            puts("ready"), fflush(0), read(0, &(char){0}, 1);
            for (clock_t start = clock(); clock() < start + CLOCKS_PER_SEC / 2;) continue;
            free(malloc(1));
        }"""
    with started([compiled("late", source, "-fno-builtin")]) as process:
        process.stdout.readline()
        with attached(process.pid) as heapjam:
            assert finish(process).status == finish(heapjam).status == 0
    report = read_json("attach.json")
    assert (report["processes"][0]["cpu_ns"] or 0) < 0.25e9
    assert "starts late" in report["remarks"][0]


def test_a_host_that_ends_meanwhile_leaves_all_its_waits(allocator):
    with started([host("on_demand")], allocator) as process:
        force_waits(process, 1)
        with attached(process.pid, "--capture", "kept.capture") as heapjam:
            force_waits(process, 3)
            assert finish(process).status == 0
            result = finish(heapjam)
    assert result.status == 0 and "has ended" in result.stderr
    for report in read_json("attach.json"), report_of("kept.capture"):
        assert waits_in(report, "wait_here") == 3


def test_a_host_that_executes_another_program_ends_the_attachment():
    with started([host("attached"), "executes"]) as process:
        process.stdout.readline()
        with attached(process.pid) as heapjam:
            process.stdin.close()
            assert finish(heapjam).status == 0
    assert read_json("attach.json")["processes"][0]["ending"] == "exec"


def test_the_gate_and_the_progress_line():
    with running("stuck", env={}) as process:
        attach(process.pid, "--fail-above", 0.5, seconds=0.5, status=124)
        ours, theirs = pty.openpty()
        run([HEAPJAM, "attach", "--seconds", 1.1, "-o", "off", process.pid], stderr=theirs)
    assert re.search(rb"\r1 s: \d+ waits?, \d+ system calls?", os.read(ours, 1 << 16))


@needs_root
def test_a_host_of_another_user_in_a_root_of_its_own_gets_names():
    """That root has the program and libc, but neither heapjam nor libunwind."""
    root = Path("root").resolve()
    for library in re.findall(r"/\S+", run(["ldd", host("on_demand")]).stdout):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    shutil.copy(host("on_demand"), root / "server")
    (root / "proc").mkdir()
    command = [program("unshare"), "--mount", "--pid", "--fork", "--mount-proc=/proc",
               "--root", root, "--setuid", 65534, "--setgid", 65534, "/server"]
    with started(command) as process:
        force_waits(process, 1)
        pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
        report = assert_sees_three_waits(process, pid)
    assert functions(stacks_through(report, "wait_here")[0])[:2] == ["wait_here", "main"]
    assert report["modules"][0]["path"] == "/server"


@needs_root
def test_a_user_attaches_to_a_host_of_their_own(public_folder):
    """The table then passes through a descriptor, as only root may open another's mappings."""
    source = '#include <sys/prctl.h>\n__attribute__((constructor)) void allow(void) ' \
             '{ prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); }'
    allowing = compiled("liballow.so", source, "-shared", "-fPIC")
    command = [*NOBODY, "env", f"LD_PRELOAD={allowing}", shutil.copy(host("on_demand"), ".")]
    with started(command) as process:
        force_waits(process, 1)
        descriptors = os.listdir(f"/proc/{process.pid}/fd")
        for _ in range(2):
            assert_sees_three_waits(process, process.pid, heapjam=[*NOBODY, copy_heapjam("bin")])
        assert os.listdir(f"/proc/{process.pid}/fd") == descriptors


def own_libc():
    """Copies libc to the current folder, and returns the setting that makes a host load that."""
    [libc] = set(re.findall(r"/\S*/libc\.so\.6", Path("/proc/self/maps").read_text()))
    shutil.copy(libc, ".")
    return {"LD_LIBRARY_PATH": Path.cwd()}


def test_a_host_whose_libc_was_replaced_on_disk():
    with started([host("on_demand")], env=own_libc()) as process:
        force_waits(process, 1)
        Path("libc.so.6").unlink()
        Path("libc.so.6").write_text("newer")
        assert_sees_three_waits(process, process.pid)


@pytest.mark.parametrize("is_libc_deleted", [False, True])
def test_a_host_whose_main_thread_has_ended(is_libc_deleted):
    with running("loses-its-main-thread", env=own_libc()) as process:
        wait_until(lambda: status_field(process.pid, "State") == "Z")
        if is_libc_deleted:
            Path("libc.so.6").unlink()
        assert attach(process.pid).report["allocator"]["coverage"] == "full"


def test_waits_are_counted_without_a_main_thread_or_a_libc_on_disk():
    with running("waits-without-its-main-thread", env=own_libc()) as process:
        wait_until(lambda: status_field(process.pid, "State") == "Z")
        Path("libc.so.6").unlink()
        assert_sees_three_waits(process, process.pid)


def test_a_host_that_is_preloaded_gets_a_window_or_the_way_to_one():
    capturing = {"HEAPJAM_CAPTURE": "live"}
    with started([host("on_demand")], preload=[LIBRARY], env=capturing) as process:
        force_waits(process, 2)
        report = attach(process.pid, seconds=0.1).report
        assert report["totals"]["count"] == 0 and report_of("live")["totals"]["count"] == 2
    with started([host("on_demand")], preload=[LIBRARY]) as process:
        force_waits(process, 1)
        assert "HEAPJAM_CAPTURE=FILE" in attach(process.pid, status=125).stderr


def report_of_holds(pid):
    """Attaches to a busy host that has libholding.so, until that has held its lock 50 times."""
    holds = Path("holds")
    with attached(pid) as heapjam:
        wait_until(lambda: hooks_in(pid, with_stub=False))
        wait_until(lambda: not any(map(is_in_the_stub, threads_of(pid))))
        before = holds.stat().st_size
        wait_until(lambda: holds.stat().st_size >= before + 50)
        return detach(heapjam)


def test_redis_under_load():
    script = "for i = 1, 50000 do redis.call('sadd', 's', 'member' .. i) end " \
             "return redis.call('unlink', 's')"
    server = [program("redis-server"), "--port", 0, "--unixsocket", "socket", "--save", ""]
    client = [program("redis-cli"), "-s", "socket"]
    with started(server, **held_up(16)) as process:
        wait_until(lambda: run([*client, "PING"]).stdout == "PONG\n")
        with started([*client, "-r", -1, "EVAL", script, 0]) as load:
            assert load.stdout.readline() == "1\n"
            report = report_of_holds(process.pid)
            load.terminate()
            assert set(finish(load).stdout.split()) <= {"1"}
        assert report["allocator"]["name"] == "jemalloc" and waits_in(report, "saddCommand")
        process.terminate()
        assert finish(process).status == 0


def test_a_jvm_under_load():
    Path("Load.java").write_text("""
        public class Load {
            public static void main(String[] arguments) throws Exception {
                for (int i = 0; i < 3; i++) {
                    Thread thread = new Thread(() -> {
                        for (;;) new java.util.zip.Inflater().end();
                    });
                    thread.setDaemon(true);
                    thread.start();
                }
                System.out.println("ready");
                System.in.read();
            }
        }""")
    with started([program("java"), "Load.java"], **held_up()) as process:
        assert process.stdout.readline() == "ready\n"
        for _ in range(3):
            assert waits_in(report_of_holds(process.pid), "Java_java_util_zip_Inflater_init")
        assert finish(process).status == 0


def test_node():
    script = """
        const work = () => require('zlib').deflate(Buffer.alloc(1000), work);
        for (let i = 0; i < 8; i++) work();
        process.stdin.on('end', () => process.exit()).resume();
        console.log('ready');"""
    with started([program("node"), "-e", script], **held_up()) as process:
        assert process.stdout.readline() == "ready\n"
        for _ in range(3):
            assert report_of_holds(process.pid)["totals"]["count"]
        assert finish(process).status == 0


def test_a_go_program_with_cgo():
    Path("main.go").write_text("""package main
/*
#include "tests/support/force.h"
__attribute__((noinline)) void wait_here(void) { FORCE_MALLOC(); }
*/
import "C"
import "os"

func main() {
    C.force_init()
    for letter := make([]byte, 1); ; os.Stdout.WriteString("ok\\n") {
        if count, _ := os.Stdin.Read(letter); count == 0 { return }
        if letter[0] == 'm' { C.free(C.malloc(1)) } else { C.wait_here() }
    }
}""")
    built = run([program("go"), "build", "main.go"], timeout=300,
                env={"CGO_CFLAGS": f"-O1 -g -fno-builtin -I{SOURCE}", "CC": program("gcc"),
                     "CGO_LDFLAGS": host("libhost-support.a"), "GOCACHE": BUILD / "go-cache"})
    assert built.status == 0, built.stderr
    with started(["./main"], env=ONE_ARENA) as process:
        for _ in range(3):
            assert_sees_three_waits(process, process.pid)
        assert finish(process).status == 0


def assert_refused(pid, *phrases, **options):
    before = Path(f"/proc/{pid}/maps").read_text(), status_field(pid, "voluntary_ctxt_switches")
    message = attach(pid, status=125, **options).stderr
    assert all(phrase in message for phrase in phrases), message
    assert before == (Path(f"/proc/{pid}/maps").read_text(),
                      status_field(pid, "voluntary_ctxt_switches"))


def await_sleep(pid):
    wait_until(lambda: system_call_of(pid)[:2] in (["read", "0x0"], ["readv", "0x0"]))


@needs_root
def test_no_permission():
    with running("reads") as process, open(HEAPJAM, "rb") as heapjam:
        await_sleep(process.pid)
        result = run([*NOBODY, f"/proc/self/fd/{heapjam.fileno()}", "attach", process.pid],
                     pass_fds=[heapjam.fileno()])
    assert result.status == 125 and "no permission" in result.stderr and "root" in result.stderr


def test_a_debugger():
    with running("reads") as process:
        with started([program("strace"), "-o", "/dev/null", "-p", process.pid]) as strace:
            strace.stderr.readline()
            message = attach(process.pid, status=125).stderr
            assert f"strace (pid {strace.pid}). Detach" in message


@pytest.mark.parametrize("compiler, flags, cause, cure", [
    ("gcc", ["-static"], "statically linked", "-static"), ("musl-gcc", [], "musl", "heapjam run")])
def test_a_host_without_glibcs_loader(compiler, flags, cause, cure):
    assert run([program(compiler), "-x", "c", "-", "-o", "host", *flags],
               stdin=WAITS_FOR_INPUT).status == 0
    with started(["./host"]) as process:
        process.stdout.readline()
        await_sleep(process.pid)
        assert_refused(process.pid, cause, cure)


def test_a_seccomp_filter():
    with running("filtered") as process:
        await_sleep(process.pid)
        assert_refused(process.pid, "seccomp filter", "--despite-seccomp")
        assert attach(process.pid, "--despite-seccomp").report


def test_a_stopped_host():
    with running("reads") as process:
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_field(process.pid, "State") == "T")
        assert_refused(process.pid, "kill -CONT")
        process.send_signal(signal.SIGCONT)


def test_a_second_heapjam():
    with running("reads") as process, attached(process.pid) as first:
        assert "another heapjam" in attach(process.pid, status=125).stderr
        detach(first)


def test_a_host_with_no_static_tls_left():
    source = '__thread __attribute__((tls_model("initial-exec"))) char data[1400];' \
             '__attribute__((constructor)) void use(void) { data[0]++; }'
    greedy = compiled("libgreedy.so", source, "-shared", "-fPIC")
    opener = f'#include <dlfcn.h>\n__attribute__((constructor)) void start(void) ' \
             f'{{ if (!dlopen("{greedy}", RTLD_NOW)) __builtin_trap(); }}'
    with started([host("on_demand")],
                 preload=[compiled("libopens.so", opener, "-shared", "-fPIC")]) as process:
        assert_sees_three_waits(process, process.pid)


def test_bad_usage():
    assert "no running process" in attach(2 ** 22 + 1, status=125).stderr
    assert "not a pid" in attach("server", status=125).stderr
    assert "--seconds" in attach(1, seconds=0, status=125).stderr
