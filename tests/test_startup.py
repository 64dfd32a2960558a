"""Start-up is safe inside other tools, and changes nothing that the host loads, locks or calls."""
import re
import shutil
import struct
from pathlib import Path

import pytest

from building import HOSTS, build, tool
from harness import (CPU, HEAPJAM, LIBRARIES, LIBRARY, allocator_file, functions, host,
                     in_namespaces, preload_setting, program, read_json, report_of, run,
                     stacks_through, trace, trace_unchanged, waits_in)

LIBUNWIND = LIBRARIES / f"libunwind-{CPU}.so.8"
HEAPTRACK = Path("/usr/lib/heaptrack/libheaptrack_preload.so")
CURRENT, FUTURE, ON_FAULT = 1, 2, 4


def installed(path):
    return path if path.exists() else pytest.skip(f"{path.name} is not installed")


def shared_library(source, *options, name):
    tool("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-shared", "-fPIC", "-fno-builtin", "-o", name,
         HOSTS / source, *options)
    return Path(name).resolve()


def assert_whole_stack(report, function="wait_here"):
    [stack] = stacks_through(report, function)
    assert functions(stack)[-1] == "_start" and "main" in functions(stack)
    return stack


def coverage(report):
    return report["allocator"]["coverage"]


@pytest.mark.parametrize("is_first", [True, False])
def test_no_replacement_of_a_libc_function_is_called(is_first):
    preload = [host("libreplacing.so"), LIBRARY][::1 if is_first else -1]
    env = {"HEAPJAM_CAPTURE": "capture", "GLIBC_TUNABLES": "glibc.malloc.arena_max=1"}
    assert_whole_stack(trace([host("forced"), 1], preload=preload, env=env).report, "wait_often")


@pytest.mark.parametrize("compiler, sanitizer", [
    ("clang", "memory"), ("clang", "address"), ("clang", "thread"), ("clang", "leak"),
    ("clang", "undefined"), ("gcc", "address"), ("gcc", "thread"), ("gcc", "leak"),
])
def test_a_sanitized_host_runs_and_does_not_read_as_free_of_waits(compiler, sanitizer):
    sanitized = build("allocating.c", "-fno-builtin", f"-fsanitize={sanitizer}", compiler=compiler)
    # Older sanitizers can't start where the kernel randomises addresses widely.
    launcher = ["setarch", "-R"] if run(["setarch", "-R", "true"]).status == 0 else []
    if run([*launcher, sanitized]).status != 0:
        pytest.skip(f"{compiler}'s {sanitizer} sanitizer does not work here")
    result = trace([*launcher, "env", preload_setting("glibc"), sanitized], preload=[])
    assert result.stdout == "done\n" and "Sanitizer" not in result.stderr
    assert (coverage(result.report) == "full") == (sanitizer == "undefined")


@pytest.mark.parametrize("is_first", [True, False])
def test_heaptrack_may_be_preloaded_before_or_after(is_first):
    preload = [installed(HEAPTRACK), LIBRARY][::1 if is_first else -1]
    result = trace([host("forced"), 3], preload=preload, env={"DUMP_HEAPTRACK_OUTPUT": "heap"})
    # heaptrack allocates within the call too, and may meet another thread there.
    assert waits_in(result.report, "wait_in_malloc") >= 3
    assert "mimalloc" not in result.stderr
    assert Path("heap").stat().st_size


def test_a_command_may_run_under_heaptrack():
    result = run([HEAPJAM, "run", "-o", "report.json", "--", program("heaptrack"),
                  host("forced"), 3])
    assert result.status == 0, result.stderr
    assert waits_in(read_json("report.json"), "wait_in_malloc") == 3


def test_a_host_runs_under_gdb():
    gdb = [program("gdb"), "-nx", "-batch", "-ex", "set startup-with-shell off",
           "-ex", "set environment " + preload_setting("glibc"), "-ex", "break force_print",
           "-ex", "run", "-ex", "info threads", "-ex", "info sharedlibrary", "-ex", "continue"]
    if "exited normally" not in run([gdb[0], "-nx", "-batch", "-ex", "run", "/bin/true"]).stdout:
        pytest.skip("gdb can't trace here")
    env = {"HEAPJAM_CAPTURE": "capture", "HEAPJAM_LOG": "off"}
    result = run([*gdb, "--args", host("forced"), 3], env=env)
    assert re.search(r'Thread 0x\w+ \(LWP \d+\) "holder"', result.stdout), result.stderr
    assert "libunwind" not in result.stdout
    assert waits_in(report_of("capture"), "wait_in_malloc") == 3


@pytest.mark.parametrize("name", ["memcheck", "helgrind", "callgrind"])
def test_valgrind_has_nothing_to_say_about_heapjam(name):
    command = [program("valgrind"), f"--tool={name}", "--error-exitcode=9", "--log-file=messages",
               *(["--leak-check=full", "--errors-for-leak-kinds=all"] * (name == "memcheck")),
               host("allocating"), 2]
    # helgrind takes glibc's reuse of a thread's stack for a race.
    result = run([HEAPJAM, "run", "-o", "report.json", "--", *command],
                 env={"GLIBC_TUNABLES": "glibc.pthread.stack_cache_size=0"})
    messages = Path("messages").read_text()
    assert (result.status, result.stdout) == (0, "done\n"), messages
    assert not re.search("(?i)warning|unknown|libheapjam", messages), messages
    assert (coverage(read_json("report.json")) == "full") == (name == "callgrind")


def test_a_plain_preload_under_memcheck_says_that_malloc_was_replaced():
    result = run(["env", preload_setting("glibc"), program("valgrind"), "--error-exitcode=9",
                  host("allocating"), 2])
    assert result.status == 0, result.stderr
    assert result.stderr.count("ERROR SUMMARY") == 1 and "Warning" not in result.stderr
    assert "valgrind has replaced malloc" in " ".join(result.stderr.split())


@pytest.mark.parametrize("file, env", [
    ("libtcmalloc_minimal_debug.so.4", {}),
    ("libtcmalloc_debug.so.4", {}),
    ("libtcmalloc.so.4", {"TCMALLOC_SAMPLE_PARAMETER": 65536}),
    ("libtcmalloc.so.4", {"HEAPPROFILE": "profile"}),
    ("libtcmalloc.so.4", {"HEAPCHECK": "normal"}),
    ("libc_malloc_debug.so.0", {"MALLOC_CHECK_": 3, "MALLOC_ARENA_MAX": 1}),
], ids=lambda value: "".join(value))
def test_a_checking_allocator_has_no_objection(file, env):
    checker = installed(LIBRARIES / file)
    result = trace([host("allocating"), 300], preload=[LIBRARY, checker], env=env)
    assert result.stdout == "done\n"


@pytest.mark.parametrize("capture", ["", "capture"])
def test_the_first_thread_may_be_started_on_3_kib_of_stack(allocator, capture):
    if (CPU, allocator) == ("aarch64", "jemalloc"):
        pytest.skip("jemalloc itself needs more stack on this CPU")
    env = {"HEAPJAM_CAPTURE": capture, "LD_BIND_NOW": 1}
    assert_whole_stack(trace_unchanged([host("starting"), "from-fibre"], allocator, env=env).report)


def test_recording_may_begin_in_a_wait_with_4_kib_of_stack():
    env = {"HEAPJAM_CAPTURE": "%p.capture", "HEAPJAM_LOG": "off", "LD_BIND_NOW": 1}
    assert run([host("starting"), "first-wait-on-fibre"], preload=[LIBRARY], env=env).status == 0
    assert waits_in(report_of(*Path().glob("*.capture")), "wait_here") == 1


def test_the_host_later_loads_its_own_libunwind_and_liblzma():
    Path("own").mkdir()
    for name in ("liblzma.so.5", LIBUNWIND.name):
        shared_library("libwrong_unwind.c", f"-Wl,-soname,{name}", name=f"own/{name}")
    plugin = shared_library("allocating.c", "-Wl,--no-as-needed,-rpath,$ORIGIN/own",
                            *Path("own").iterdir(), name="plugin.so")
    result = trace_unchanged([host("starting"), "open-later", plugin])
    assert "/own/liblzma.so.5" in result.stdout
    assert_whole_stack(result.report)


def test_starting_to_record_takes_nothing_from_the_heap():
    assert_whole_stack(trace_unchanged([host("starting"), "measure-heap"]).report)


def test_another_libunwind_on_the_hosts_path_is_not_used():
    shutil.copy(host("libwrong_unwind.so"), LIBUNWIND.name)
    report = trace([host("forced")], env={"LD_LIBRARY_PATH": Path.cwd()}).report
    assert_whole_stack(report, "wait_often")


@pytest.mark.parametrize("kind, reason", [("wrong", "gave a wrong answer"),
                                          ("packed", "gave a wrong answer"),
                                          ("cut-short", "could not be loaded"),
                                          ("empty", "could not be loaded")])
def test_an_unusable_libunwind_leaves_frame_pointers_and_a_remark(kind, reason):
    packed = shared_library("libwrong_unwind.c", "-Wl,-z,pack-relative-relocs", name="packed.so")
    content = {"wrong": host("libwrong_unwind.so").read_bytes(), "packed": packed.read_bytes(),
               "empty": b"", "cut-short": installed(LIBUNWIND).read_bytes()[:20000]}
    Path("unusable").write_bytes(content[kind])
    script = f'mount --bind unusable {LIBUNWIND} && exec env "$@"'
    result = trace([*in_namespaces("--mount"), "sh", "-c", script, "sh", preload_setting("glibc"),
                    host("forced-fp")], preload=[])
    [stack] = result.report["stacks"]
    assert functions(stack)[:3] == ["wait_in_malloc", "wait_often", "main"]
    assert f"{LIBUNWIND.name} {reason}" in str(result.report)


def kib(result, name):
    return int(re.search(name + r":\s*(\d+) kB", result.stderr)[1])


@pytest.fixture(params=["limited", "privileged"])
def locker(request):
    """The start of a command that has the usual limit on locked memory, or may exceed it."""
    limit = [program("prlimit"), f"--memlock={8 << 20}"]
    if run([*limit, "true"]).status != 0:
        pytest.skip("this user may not lock 8 MiB")
    is_privileged = "result 0" in run([*limit, host("locking"), "grow", CURRENT]).stdout
    if request.param == "limited":
        return [*limit, *(in_namespaces() if is_privileged else [])]
    return limit if is_privileged else pytest.skip("this user may not lock unlimited memory")


@pytest.mark.parametrize("steps", [
    [CURRENT | FUTURE, "thread"], ["thread", CURRENT | FUTURE], [FUTURE, "thread", CURRENT],
    ["thread", CURRENT | FUTURE | ON_FAULT, CURRENT], ["thread", CURRENT | ON_FAULT, FUTURE],
    ["thread", "grow", CURRENT | FUTURE], ["thread", 0, ON_FAULT, CURRENT | 64],
], ids=lambda steps: "-".join(map(str, steps)))
def test_mlockall_locks_the_hosts_memory_and_none_of_ours(locker, steps):
    plain = run([*locker, host("locking"), *steps])
    traced = trace([*locker, "env", preload_setting("glibc"), host("locking"), *steps], preload=[],
                   env={"HEAPJAM_CAPTURE": "capture"})
    assert traced.stdout == plain.stdout
    assert kib(traced, "VmLck") == pytest.approx(kib(plain, "VmLck"), abs=48)
    assert kib(traced, "VmRSS") < kib(plain, "VmRSS") + 2048
    assert_whole_stack(traced.report)


@pytest.mark.parametrize("room", [32, 64, 100])
def test_a_host_with_little_address_space_runs_on_with_a_warning(room):
    result = run([host("starting"), "little-address-space", room], preload=[LIBRARY])
    assert result.status == 0, result.stderr
    assert "this process is not traced" in result.stderr


def test_a_host_with_little_address_space_fails_the_gate():
    result = run([HEAPJAM, "run", "--fail-above", 100, "--", host("starting"),
                  "little-address-space", 64])
    assert result.status not in (0, 99), result.stderr


def unmap_headers(path):
    """Moves the program headers to the end of the file, where no segment maps them."""
    content = bytearray(path.read_bytes())
    [offset], [count] = struct.unpack_from("Q", content, 32), struct.unpack_from("H", content, 56)
    content += bytes(-len(content) % 65536 + 65536)
    struct.pack_into("Q", content, 32, len(content))
    path.write_bytes(content + content[offset:offset + 56 * count])


@pytest.fixture(params=["at-its-address", "below-its-address", "unmapped-headers"])
def odd_library(request):
    """Builds a library that doesn't start with its headers at its load bias."""
    address = {"at-its-address": 0x30000000, "below-its-address": 1 << 47}.get(request.param, 0)

    def build_library(source, *options):
        path = shared_library(source, f"-Wl,-Ttext-segment={address:#x}", *options, name="odd.so")
        if not address:
            unmap_headers(path)
        return path

    return build_library


def test_an_oddly_loaded_allocator_gets_the_hosts_calls(odd_library):
    result = trace([host("whose_block")], preload=[LIBRARY, odd_library("libmarked.c")])
    assert result.stdout == "own 1, libc's 1\n"
    assert coverage(result.report) == "none"


def test_stacks_go_through_an_oddly_loaded_library(odd_library):
    plugin = odd_library("libplugin.c", f"-I{HOSTS.parent.parent}")
    stack = assert_whole_stack(trace([host("loader"), "keep-all", plugin]).report, "in_first")
    assert stack["frames"][1]["file"].endswith("libplugin.c")


@pytest.mark.parametrize("version, is_linked, output", [
    ("MARKED_1", False, "own 0, libc's 0\n"),
    ("MARKED_1", True, "own 1, libc's 0\n"),
    ("GLIBC_2.2.5" if CPU == "x86_64" else "GLIBC_2.17", False, "own 1, libc's 1\n"),
])
def test_calls_go_to_the_version_of_malloc_that_they_ask_for(version, is_linked, output):
    Path("versions").write_text(version + " { global: *; };")
    marked = shared_library("libmarked.c", "-Wl,--version-script=versions", name="marked.so")
    command = [build("whose_block.c", "-fno-builtin", *[marked] * is_linked)]
    assert run(command, preload=[marked]).stdout == output
    result = trace(command, preload=[LIBRARY, marked])
    assert result.stdout == output
    assert coverage(result.report) != "full"


def test_a_versioned_jemalloc_is_still_watched():
    archive = installed(allocator_file("jemalloc").with_name("libjemalloc_pic.a"))
    Path("versions").write_text("OWN_1 { global: *; };")
    tool("g++", "-shared", "-o", "versioned.so", "-Wl,--version-script=versions,--whole-archive",
         archive, "-Wl,--no-whole-archive")
    forced = build("forced.c", "-fno-builtin", "-rdynamic", Path("versioned.so").resolve())
    report = trace([forced, 3]).report
    assert (report["allocator"]["name"], coverage(report)) == ("jemalloc", "partial")
    assert waits_in(report, "wait_in_malloc") == 3


def test_a_new_namespace_is_named_and_its_library_found_by_the_callers_runpath():
    Path("plugins").mkdir()
    shared_library("allocating.c", name="plugins/libapart.so")
    command = [build("starting.c", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins"),
               "new-namespace", "libapart.so", "allocate_in_one_thread"]
    report = trace_unchanged(command).report
    assert coverage(report) == "partial" and "libapart.so" in str(report["allocator"])
    gated = run([HEAPJAM, "run", "--fail-above", 100, "--", *command])
    assert "libapart.so" in gated.stderr and "No traced process" not in gated.stderr


def test_dlmopen_in_the_base_namespace_hides_nothing():
    assert coverage(trace([host("starting"), "base-namespace"]).report) == "full"
