"""What the library imports, exports and asks of the kernel."""
import re
from pathlib import Path

import pytest

from harness import (ATTACH_LIBRARY, BUILD, LIBRARY, LOADER, RELEASE_STACK_LIBRARY, SOURCE,
                     documented_calls, host, preload_setting, program, read_json, run,
                     system_call_numbers, waits_in)

# None of these allocates, takes a lock or is a cancellation point.
PURE = {"memchr", "memcmp", "bcmp", "memcpy", "memmem", "memmove", "memset", "strchr", "strcmp",
        "strcspn", "strlen", "strncmp", "strrchr", "strspn", "strstr", "strverscmp"}
FROM_THE_COMPILER = {"_DYNAMIC", "_GLOBAL_OFFSET_TABLE_", "__dso_handle", "__ehdr_start",
                     "__stack_chk_fail", "__stack_chk_guard", "__clear_cache"}
WHILE_RECORDING = {"__errno_location", "__libc_stack_end", "_r_debug", "getauxval", "getpagesize",
                   "pthread_self", "pthread_mutex_lock", "syscall", "_dl_debug_addr"}

# Anything beyond the lists above, and the files whose start-up code may use it.
AT_START_UP = {
    "__ctype_b_loc": {"settings.c"},
    "_longjmp": {"query_settings.c"},
    "_setjmp": {"query_settings.c"},
    "atexit": {"ending.c"},
    "environ": {"exec.c", "exec_note.c", "hooks.c", "libunwind.c", "musl.c", "output_file.c",
                "sandbox.c", "startup.c"},
    "get_nprocs": {"settings.c"},
    "gnu_get_libc_version": {"settings.c"},
    "program_invocation_name": {"hooks.c", "startup.c"},
    "strerror": {"musl.c"},  # which there only reads a table
}

both_libraries = pytest.mark.parametrize("library", [LIBRARY, RELEASE_STACK_LIBRARY],
                                         ids=lambda path: path.name)


def symbols(*arguments):
    result = run([program("nm"), "--format=posix", *arguments])
    assert result.status == 0, result.stderr
    lines = [line for line in result.stdout.splitlines() if not line.endswith(":")]
    # These are libgcc's atomic operations.
    lines = [line for line in lines if not re.match("__aarch64_(cas|swp|ld)", line)]
    # A fortified build calls __memcpy_chk for memcpy.
    return {re.sub(r"^__(\w+)_chk$", r"\1", re.split("[ @]", line)[0]) for line in lines if line}


def libc_exports():
    [libc] = set(re.findall(r"/\S*/libc\.so\.6", Path("/proc/self/maps").read_text()))
    return symbols("--dynamic", "--defined-only", libc)


def test_the_collector_imports_only_pure_functions():
    archive = BUILD / "collector/libcollector.a"
    imports = symbols("--undefined-only", archive) - symbols("--defined-only", archive)
    assert imports and imports <= PURE | FROM_THE_COMPILER


def test_the_recording_path_imports_only_what_is_safe_inside_malloc():
    # The build folder keeps the objects of files that have since moved.
    objects = sorted(path for path in (BUILD / "preload").rglob("*.o")
                     if (SOURCE / "preload" / str(path).partition(".dir/")[2][:-2]).exists())
    assert "record.c.o" in [path.name for path in objects]
    ours = symbols("--defined-only", "--extern-only", *objects, BUILD / "collector/libcollector.a")
    # Our own malloc is as unsafe to call as libc's.
    ours -= symbols("--dynamic", "--defined-only", LIBRARY)
    allowed = ours | PURE | FROM_THE_COMPILER | WHILE_RECORDING
    unsafe = [(path.stem, name) for path in objects
              for name in symbols("--undefined-only", path) - allowed
              if path.stem not in AT_START_UP.get(name, ())]
    assert unsafe == []


@both_libraries
def test_what_runs_before_libcs_own_functions_are_found_is_not_imported(library):
    ours = {"bcmp", "memcmp", "memcpy", "memmove", "memset", "strcmp", "strlen", "strncmp"}
    imports = run([program("nm"), "--dynamic", "--undefined-only", library]).stdout
    assert set(re.findall(r" (\w+)@", imports)) & ours == set()


def test_the_stub_of_attach_can_run_as_a_copy():
    [stub] = (BUILD / "preload").rglob("stub.c.o")
    sections = run([program("readelf"), "--sections", "--wide", stub]).stdout
    assert ".attach_stub" in sections and ".rela.attach_stub" not in sections


def test_static_tls_fits_in_half_of_what_the_loader_keeps_for_dlopen():
    segments = run([program("readelf"), "--segments", "--wide", LIBRARY]).stdout
    assert int(re.search(r"TLS(?: +\S+){4} +(\S+)", segments)[1], 16) <= 1664 / 2


@both_libraries
def test_only_names_that_libc_exports_are_exported(library):
    exports = symbols("--dynamic", "--defined-only", library)
    hooks = {"__gmon_start__", "__asan_default_options"}
    assert {"malloc", "free"} <= exports <= libc_exports() | hooks


@both_libraries
def test_nothing_but_libc_is_needed_and_nothing_is_bound_lazily(library):
    dynamic = run([program("readelf"), "--dynamic", library]).stdout
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= {"libc.so.6", Path(LOADER).name}
    assert "BIND_NOW" in dynamic


@pytest.mark.parametrize("library", [LIBRARY, RELEASE_STACK_LIBRARY, ATTACH_LIBRARY],
                         ids=lambda path: path.name)
def test_no_glibc_after_2_28_is_needed(library):
    table = run([program("readelf"), "--version-info", library]).stdout
    versions = set(re.findall(r"Name: GLIBC_(\S+)", table.partition("Version needs")[2]))
    supported = {version for version in versions
                 if (minor := re.fullmatch(r"2\.(\d+)(\.\d+)?", version)) and int(minor[1]) <= 28}
    assert versions and versions == supported


def test_every_documented_name_is_a_system_call():
    assert "getpid" in documented_calls()
    assert documented_calls() - set(system_call_numbers()) == set()


def test_every_system_call_in_the_source_is_documented():
    source = "".join(path.read_text() for folder in ("preload", "collector")
                     for path in (SOURCE / folder).rglob("*.[chS]"))
    source = re.sub(r"#define \w*SYSCALL\(", "", source)
    calls = set(re.findall(r"(?:SYSCALL\(|\bSYS_)([a-z_0-9]+)[,)]", source))
    assert "getpid" in calls
    assert calls - documented_calls() == set()


def calls_made_by_heapjam(log):
    """The system calls in an strace log whose nearest caller beyond glibc is ours."""
    for name, stack in re.findall(r"^(\w+)\(.*\n((?: > .*\n)*)", log, re.MULTILINE):
        callers = [line for line in stack.splitlines() if not re.search("/libc.so|/ld-linux", line)]
        if callers and re.search("libheapjam|libunwind", callers[0]):
            yield name


@pytest.mark.parametrize("allocator, ending", [("glibc", "exit"), ("glibc", "15"),
                                               ("jemalloc", "execve")])
def test_every_system_call_that_strace_sees_is_documented(allocator, ending):
    strace = [program("strace"), "-ff", "-k", "-b", "execve", "-o", "calls"]
    if run([*strace, "true"]).status != 0:
        pytest.skip("strace can't trace or print stacks here")
    run([*strace, "-E", preload_setting(allocator), host("endings"), ending],
        env={"HEAPJAM_LOG": "report.json", "HEAPJAM_CAPTURE": "capture"})
    assert waits_in(read_json("report.json"), "wait_here") >= 3

    calls = {name for log in Path().glob("calls.*")
             for name in calls_made_by_heapjam(log.read_text())}
    assert "flock" in calls
    made_by_glibcs_malloc = {"brk", "getrandom"}
    assert calls - made_by_glibcs_malloc - documented_calls() == set()
