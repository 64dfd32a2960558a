"""`heapjam run` names the descendants that escaped tracing."""
import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import CPU, host, in_namespaces, waits_in
from launching import compiled, heapjam_run, needs_root, program_of_32_bits, script, static_program

STATIC = "Not traced, because it is statically linked: static."
BARE = "Not traced, because it was started without LD_PRELOAD or heapjam's variables: {}."
HEADERS = "".join(f"#include <{name}.h>\n" for name in (
    "linux/seccomp", "linux/filter", "spawn", "stddef", "sys/prctl", "sys/syscall", "sys/wait",
    "unistd"))


def remarks(*command, **options):
    return heapjam_run(*command, **options).report["remarks"]


def test_escapes_are_named_in_the_summary_and_pass_the_gate():
    result = heapjam_run("--fail-above", 100, "sh", "-c", '"$0"; env -i true; "$1" 0',
                         static_program(), host("forced"))
    assert result.report["remarks"][-2:] == [STATIC, BARE.format("true")]
    assert STATIC in result.stderr and BARE.format("true") in result.stderr


def test_they_are_named_also_when_nothing_was_traced():
    assert BARE.format("forced") in heapjam_run("env", "-u", "LD_PRELOAD", host("forced")).stderr
    assert heapjam_run("--quiet", "env", "-i", host("forced")).stderr == ""


@pytest.mark.parametrize("start", [
    "os.execv('./static', ['x'])", "os.execvp('static', ['x'])", "os.system('static')",
    "os.posix_spawn('static', ['x'], os.environ); os.wait()", "subprocess.run(['static'])",
    "os.posix_spawnp('static', ['x'], os.environ); os.wait()",
    "os.system('mkdir d; mv static d; cd d; ./static')"])
def test_each_way_to_start_a_program_is_seen(start):
    static_program()
    assert remarks(sys.executable, "-c", f"import os, subprocess; {start}",
                   env={"PATH": f"/nonesuch:{Path.cwd()}:/usr/bin:/bin"}) == [STATIC]


def test_what_is_traced_or_never_started_is_not_named():
    static_program().chmod(0o644)
    assert remarks("sh", "-c", "./static; env -i nonesuch; env true; exit 0") == []


def test_ignored_programs_are_not_named():
    assert remarks("--ignore", "stat*", "sh", "-c", '"$0"; env -i true',
                   static_program()) == [BARE.format("true")]


def test_interpreters_and_32_bit_programs_are_named():
    old = program_of_32_bits()
    scripted = script("s", "", static_program())
    result = heapjam_run("sh", "-c", '"$0"; "$1" && echo old; :', scripted, old)
    assert "has an interpreter that is statically linked: s." in result.stderr
    assert "old" not in result.stdout or "is a 32-bit program: old." in result.stderr


@needs_root
def test_a_setuid_descendant_is_named():
    if os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    command = compiled("idle", "int main(void) { return 0; }")
    os.chown(command, 65534, -1)
    command.chmod(0o4755)
    assert remarks("env", command) == ["Not traced, because it is setuid: idle."]


def test_a_filter_that_allows_only_exec_and_exit_is_not_tripped():
    leave = {"x86_64": "mov $231, %eax; xor %edi, %edi; syscall",
             "aarch64": "mov x8, 94; mov x0, 0; svc 0"}[CPU]
    compiled("static", f'__asm__(".globl _start; _start: {leave}");', "-nostdlib", "-static")
    launcher = compiled("launcher", HEADERS + """
        int main(void) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 2, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, rules}))
                return 1;
            return execl("./static", "static", NULL);
        }""")
    losses, escape = remarks(launcher)
    assert losses.startswith("The program's seccomp filter forbids") and escape == STATIC


@pytest.mark.skipif(CPU != "x86_64", reason="glibc for this CPU has only the newer posix_spawn")
def test_the_older_posix_spawn_still_runs_a_file_in_a_shell():
    Path("bare").write_text("echo ran\n")
    Path("bare").chmod(0o755)
    launcher = compiled("launcher", HEADERS + """
        __asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");
        int main(int count, char **arguments, char **environment) {
            return posix_spawn(NULL, "./bare", NULL, NULL, arguments, environment) ||
                   wait(NULL) < 0;
        }""")
    assert heapjam_run(launcher).stdout == "ran\n"


def test_a_full_table_of_programs_is_reported():
    shutil.copy(static_program(), "last")
    result = heapjam_run(sys.executable, "-c", """if True:
        import contextlib, os
        for i in range(5000):
            with contextlib.suppress(OSError):
                os.execv(f"/nonesuch/{i}", ["x"])
        os.execv("./last", ["x"])""")
    assert result.stdout == "ran\n" and "too many different programs" in result.stderr


@pytest.mark.parametrize("start", ['exec "$0"', '"$0"; true'])
def test_a_program_with_its_own_dev_shm_is_named_and_fails_the_gate(start):
    def gate(first, status):
        return heapjam_run("--fail-above", 100, *in_namespaces("--mount"), "sh", "-c",
                           f"{first} && {start}", host("forced"), status=status)
    assert waits_in(gate("true", 0).report, "wait_in_malloc") == 7
    result = gate("mount -t tmpfs none /dev/shm", 125)
    assert any("out of reach" in remark and "forced" in remark
               for remark in result.report["remarks"])
