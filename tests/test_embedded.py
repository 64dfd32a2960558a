"""Allocators inside programs and libraries: traced where they can be, and named where not."""
import functools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from building import HOSTS, tool
from harness import (HEAPJAM, LIBRARY, SOURCE, allocator_file, functions, host, preload_setting,
                     program, read_json, run, stacks_through, trace, trace_unchanged)

FORCED = 3  # by each call of inside_force()
FORCE = "call=inside_force"
OWN_MUTEX = "call=inside_own_mutex"
# Debian's jemalloc needs static thread-local storage, even when it is opened late.
ROOM = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=65536"}
PUBLIC_NAMES = ["malloc", "calloc", "realloc", "free", "posix_memalign", "aligned_alloc",
                "memalign", "valloc", "malloc_usable_size", "mallctl"]
COMPILE = ["-O2", "-g", "-fno-builtin", "-D_GNU_SOURCE", f"-I{SOURCE}"]


def archive(name):
    path = Path(tool("gcc", f"-print-file-name={name}").strip())
    return path if path.is_absolute() else pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="module", name="link")
def link_fixture(tmp_path_factory):
    """Returns a function that links libinside.c with jemalloc, and exports only the former."""
    folder = tmp_path_factory.mktemp("inside")
    whole, script = folder / "whole.o", folder / "exports"
    tool("gcc", *COMPILE, "-fPIC", "-r", "-o", whole, HOSTS / "libinside.c", "-Wl,-u,mallctl",
         host("libhost-support.a"), archive("libjemalloc_pic.a"))
    tool("objcopy", "--strip-debug", whole)
    script.write_text("{ global: inside_*; local: *; };")

    @functools.cache
    def link(*options, prefix="", renamed=(), is_program=False, exports_all=False):
        place = tmp_path_factory.mktemp("linked")
        renamings = [*renamed, *(f"{name}={prefix}{name}" for name in PUBLIC_NAMES if prefix)]
        tool("objcopy", *(f"--redefine-sym={pair}" for pair in renamings), whole, place / "in.o")
        for option in options:
            if option.startswith("-fuse-ld="):
                program("ld." + option.partition("=")[2])
        output = place / ("inside" if is_program else "libinside.so")
        kind = ([*COMPILE, HOSTS / "steps.c", "-rdynamic"] if is_program else
                ["-shared", *([] if exports_all else [f"-Wl,--version-script={script}"])])
        tool("gcc", *kind, place / "in.o", *options, "-lm", "-pthread", "-o", output)
        return output
    return link


def steps(*words, env=None, **options):
    return trace([host("steps"), *words], env={**ROOM, **(env or {})}, **options).report


def entries(report, module):
    return [entry for entry in report["allocators"] if entry["module"] == str(module)]


def assert_traced(report, module, count=FORCED):
    [entry] = entries(report, module)
    assert (entry["name"], entry["coverage"], entry["count"]) == ("jemalloc", "full", count)
    assert entry["version"].startswith("5.")
    assert report["allocator"]["coverage"] == "full"
    return entry


def assert_named(report, module, name, *words):
    [entry] = entries(report, module)
    assert entry["name"] == name and entry["coverage"] != "full"
    assert all(word in entry["note"] for word in words), entry["note"]
    assert report["allocator"]["coverage"] == "partial"
    assert Path(module).name in report["allocator"]["note"]


def patched(library, old, new):
    """A copy with other bytes in place of some, which stands in for another build."""
    content = library.read_bytes()
    assert old in content and len(old) == len(new)
    copy = Path("libpatched.so").resolve()
    copy.write_bytes(content.replace(old, new))
    return copy


@pytest.mark.parametrize("threads", [[], ["thread"]], ids=["first", "threaded"])
@pytest.mark.parametrize("way", ["now", "lazy", "global", "deep"])
def test_an_opened_library_is_traced_with_its_own_frames_kept(link, way, threads):
    library = link()
    report = steps(*threads, f"{way}={library}", OWN_MUTEX, FORCE)
    entry = assert_traced(report, library)
    [stack] = stacks_through(report, "wait_in_malloc")
    assert functions(stack)[:2] == ["wait_in_malloc", "inside_force"]
    assert (stack["operation"], stack["count"]) == ("malloc", FORCED)
    assert entry["arena_limit"] == 1 and not entry["prefix"]


@pytest.mark.parametrize("binding", ["lazy", "now"])
@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_a_stripped_library_is_traced_and_its_own_mutex_is_not(link, linker, binding):
    library = link(f"-fuse-ld={linker}", f"-Wl,-z,{binding}", "-s")
    report = steps("thread", f"lazy={library}", OWN_MUTEX, FORCE, OWN_MUTEX)
    entry = assert_traced(report, library)
    [stack] = [stack for stack in report["stacks"] if stack["allocator"] == entry["label"]]
    # The library's one unnamed frame is wait_in_malloc().
    assert functions(stack)[:2] == [None, "inside_force"]
    assert [lock["count"] for lock in report["locks"]
            if lock["allocator"] == entry["label"]] == [FORCED]


@pytest.mark.parametrize("options", [(), ("-no-pie",), ("-fuse-ld=mold",), ("-fuse-ld=lld",)],
                         ids=" ".join)
@pytest.mark.parametrize("prefix", ["", "_rjem_"])
def test_a_stripped_program_is_traced(link, prefix, options):
    command = link("-s", *options, prefix=prefix, is_program=True)
    report = trace_unchanged([command, OWN_MUTEX, FORCE]).report
    assert_traced(report, command)
    assert report["allocator"]["name"] == "jemalloc"
    [stack] = stacks_through(report, "inside_force")
    assert functions(stack)[:2] == [None, "inside_force"]


@pytest.mark.parametrize("options", [("-Wl,-z,ibtplt",), ("-Wl,-z,noseparate-code",),
                                     ("-Wl,--gc-sections",), ("-Wl,--hash-style=sysv",)],
                         ids=" ".join)
def test_other_ways_of_linking(link, options):
    library = link("-s", *options)
    assert_traced(steps("thread", f"lazy={library}", OWN_MUTEX, FORCE), library)


def test_a_build_that_has_no_sbrk_is_traced(link):
    library = link("-s", renamed=("sbrk=getpagesize",))
    assert "sbrk" not in tool("nm", "--dynamic", library)
    assert_traced(steps(f"now={library}", FORCE), library)


def test_a_shared_jemalloc_with_a_prefix_has_named_locks(link):
    library = link(prefix="my_", exports_all=True)
    report = steps(FORCE, preload=[LIBRARY, library])
    assert_traced(report, library)
    assert "arena 0 bin 5120 B" in [lock["name"] for lock in report["locks"]]


def test_the_prefix_is_that_of_the_variable(link):
    library = patched(link("-s"), b"<jemalloc>: Malformed conf", b"/etc/_rjem_malloc.conf\0\0\0\0")
    assert assert_traced(steps(f"now={library}", FORCE), library)["prefix"] == "_rjem_"


def test_the_operation_is_named_under_a_private_namespace(link):
    library = link(renamed=tuple(f"je_{name}=je_my_private_je_{name}"
                                 for name in ("malloc_mutex_lock_slow", "malloc_default")))
    [stack] = stacks_through(steps(f"now={library}", FORCE), "wait_in_malloc")
    assert stack["operation"] == "malloc"


def test_a_dependency_of_an_opened_library_is_traced(link):
    library = link("-s")
    tool("gcc", "-shared", "-o", "libouter.so", "-Wl,--no-as-needed", library)
    assert_traced(steps("thread", "now=./libouter.so", FORCE), library)


@pytest.mark.parametrize("threads", [[], ["thread"]], ids=["first", "threaded"])
def test_waits_in_a_constructor_are_seen(link, threads):
    library = link("-s")
    assert_traced(steps(*threads, f"now={library}", env={"FORCE_IN_CONSTRUCTOR": 1}), library)


def test_several_copies_are_told_apart(link):
    first, second = link(), link("-s")
    report = steps(f"now={first}", FORCE, f"now={second}", FORCE, FORCE, allocator="jemalloc")
    assert_traced(report, first)
    assert_traced(report, second, 2 * FORCED)
    assert len(entries(report, allocator_file("jemalloc"))) == 1


def test_counts_are_within_one_percent_of_jemallocs_own(link):
    library = link("-s", "-fuse-ld=mold")
    result = trace([host("steps"), "thread", f"now={library}", "call=inside_run_free"], env=ROOM)
    [entry] = entries(result.report, library)
    # A few locks have no counters, and each thread takes those as it starts and ends.
    assert entry["count"] == pytest.approx(int(result.stdout), rel=0.01, abs=10)
    if len(os.sched_getaffinity(0)) > 1:
        assert entry["count"] > 0


def test_only_jemallocs_own_system_calls_count(link):
    report = steps("thread", f"now={link()}", "call=inside_release",
                   env={"MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"})
    assert stacks_through(report, "release_directly", "kernel_stacks") == []
    [stack] = [stack for stack in stacks_through(report, "inside_release", "kernel_stacks")
               if stack["call"] == "madvise" and stack["operation"] == "free"]
    assert (functions(stack)[0], stack["count"]) == ("release_through_allocator", 20)


@pytest.mark.parametrize("close", ["close", "close-unseen"])
def test_a_library_may_be_reloaded_many_times(link, close):
    library = link("-s")
    report = steps(*[f"now={library}", FORCE, close] * 20)
    assert assert_traced(report, library, 20 * FORCED)["arena_limit"] == 1


def test_what_is_loaded_in_an_unloaded_librarys_place_is_not_taken_for_it(link):
    first, second = link("-s"), link("-s", "-fuse-ld=lld")
    report = steps(f"now={first}", FORCE, "close-unseen", f"now={second}", OWN_MUTEX, FORCE, FORCE,
                   "close", f"now={host('libinside.so')}", OWN_MUTEX)
    assert_traced(report, first)
    assert_traced(report, second, 2 * FORCED)


def test_more_copies_than_the_list_holds_lower_the_coverage(link):
    copies = [shutil.copy(link("-s"), f"./libcopy{number}.so") for number in range(17)]
    report = steps("thread", *(f"now={copy}" for copy in copies))
    assert report["allocator"]["coverage"] == "partial"
    assert "libcopy15.so" in report["allocator"]["note"]


def test_a_library_whose_file_is_gone_is_traced(link):
    copy = Path(shutil.copy(link("-s"), "libgone.so")).resolve()
    assert_traced(steps(f"now={copy}", f"remove={copy}", FORCE), copy)


def test_a_forked_child_traces_old_and_new_libraries(link):
    first, second = link(), link("-s")
    result = run([HEAPJAM, "run", "-o", "report.json", host("steps"), f"now={first}", FORCE, "fork",
                  FORCE, f"now={second}", FORCE], env=ROOM)
    assert result.status == 0, result.stderr
    assert_traced(read_json("report.json"), first, 2 * FORCED)
    assert_traced(read_json("report.json"), second)


def test_a_killed_host_has_its_copies_listed(link):
    library = link("-s")
    result = run([HEAPJAM, "run", "-o", "report.json", host("steps"), "thread", f"now={library}",
                  FORCE, "kill"], env=ROOM)
    assert result.status == -signal.SIGKILL
    assert_traced(read_json("report.json"), library)


@pytest.mark.parametrize("policy", ["mdwe", "no-code-writes"])
def test_no_writable_code_is_needed(link, policy):
    launcher, library = [host("hardened"), policy], link("-s", "-Wl,-z,now")
    if run([*launcher, "/bin/true"]).status == 77:
        pytest.skip(f"this kernel can't enforce {policy}")
    report = trace([*launcher, program("env"), preload_setting("glibc"), host("steps"), "thread",
                    f"now={library}", FORCE], preload=[], env=ROOM).report
    [entry] = entries(report, library)
    assert (entry["coverage"], entry["count"]) == ("full", FORCED)


def test_a_library_that_gives_no_notice_is_traced_from_its_first_thread(link):
    library = link("-s", "-Wl,-init,no_such_function")
    report = steps(f"now={host('libinside.so')}", OWN_MUTEX, f"now={library}", FORCE)
    assert_named(report, library, "jemalloc", "earlier waits")
    assert entries(report, library)[0]["count"] == FORCED


@pytest.mark.parametrize("ending", [[], ["close"]], ids=["exit", "close"])
def test_a_library_that_was_never_hooked_is_named(link, ending):
    library = link("-s", "-Wl,-init,no_such_function")
    report = steps(f"now={host('libinside.so')}", OWN_MUTEX, f"now={library}", *ending)
    assert_named(report, library, "jemalloc", "too late")


def test_a_slow_path_that_cannot_be_found_is_not_guessed(link):
    library = link("-s", "-Wl,--no-eh-frame-hdr")
    report = steps(f"now={library}", OWN_MUTEX, FORCE)
    assert_named(report, library, "jemalloc", "can't be told")
    assert entries(report, library)[0]["count"] == 0


def test_symbols_stand_in_for_the_unwind_table(link):
    library = link("-Wl,--no-eh-frame-hdr")
    assert_traced(steps(f"now={library}", OWN_MUTEX, FORCE), library)


def test_a_second_slow_path_lowers_the_coverage():
    """As if the compiler had made a copy of the function for some of its callers."""
    slow = "je_malloc_mutex_lock_slow"
    shutil.copy(archive("libjemalloc_pic.a"), "jemalloc.a")
    tool("ar", "x", "jemalloc.a", "mutex.pic.o", "arena.pic.o")
    tool("objcopy", f"--redefine-sym={slow}=copied", "-G", "copied", "mutex.pic.o", "copy.o")
    tool("objcopy", f"--redefine-sym={slow}=copied", "arena.pic.o")
    tool("ar", "rs", "jemalloc.a", "arena.pic.o", "copy.o")
    tool("gcc", *COMPILE, "-fPIC", "-shared", "-s", "-o", "libtwo.so", HOSTS / "libinside.c",
         "-Wl,-u,mallctl,--exclude-libs,ALL", host("libhost-support.a"), "jemalloc.a", "-lm")
    library = Path("libtwo.so").resolve()
    assert_named(steps(f"now={library}", FORCE), library, "jemalloc", "has slept")


def test_two_copies_in_one_library_lower_the_coverage(link):
    tool("objcopy", "-G", "none", link().with_name("in.o"), "second.o")
    library = link("-s", Path("second.o").resolve().as_posix())
    assert_named(steps("thread", f"now={library}"), library, "jemalloc", "2 copies")


def test_a_program_built_for_gprof_keeps_its_hook_and_loses_full_coverage(link):
    library = link("-s")
    tool("gcc", "-shared", "-o", "libouter.so", "-Wl,--no-as-needed", library)
    tool("gcc", *COMPILE, "-pg", "-rdynamic", "-o", "profiled", HOSTS / "steps.c",
         host("libhost-support.a"))
    report = trace(["./profiled", f"now={host('libinside.so')}", OWN_MUTEX, "now=./libouter.so",
                    "close"], env=ROOM).report
    assert_named(report, library, "jemalloc", "too late")
    assert Path("gmon.out").exists()


def test_a_librarys_own_gprof_hook_is_still_called():
    Path("hook.c").write_text('#include <unistd.h>\n'
                              'void __gmon_start__(void) { write(1, ".", 1); }')
    tool("gcc", "-shared", "-fPIC", "-o", "libhook.so", "hook.c")
    command = [host("steps"), "thread", f"now={host('libinside.so')}"]
    plain = run(command, preload=["./libhook.so"]).stdout
    # heapjam is one more library.
    assert plain and trace(command, preload=[LIBRARY, "./libhook.so"]).stdout == plain + "."


def test_an_opened_library_that_has_symbols_has_named_locks(link):
    report = steps(f"now={link()}", FORCE)
    assert "arena 0 bin 5120 B" in [lock["name"] for lock in report["locks"]]


OLD = b"background_thread\0", b"not_there_before5\0"


def test_an_old_jemalloc_is_named(link):
    library = patched(link("-s"), *OLD)
    assert_named(steps("thread", f"now={library}"), library, "jemalloc", "older than 5")


def test_an_old_shared_jemalloc_is_not_blamed_on_the_preload_order():
    library = patched(allocator_file("jemalloc"), *OLD)
    allocator = steps("thread", preload=[LIBRARY, library])["allocator"]
    assert (allocator["name"], allocator["coverage"]) == ("jemalloc", "partial")
    assert "older than 5" in allocator["note"] and "after libheapjam" not in allocator["note"]


def library_with(*strings):
    """One that imports what an allocator does."""
    source = ("#include <sys/mman.h>\n__thread int state;\n"
              "int work(void) { return madvise(&state, 0, 0); }\n"
              "const char *strings[] = {" + ",".join(f'"{text}"' for text in strings) + "};")
    subprocess.run([program("gcc"), "-shared", "-fPIC", "-s", "-xc", "-", "-o", "libwith.so"],
                   input=source, text=True, check=True)
    return Path("libwith.so").resolve()


@pytest.mark.parametrize("name, messages", [
    ("mimalloc", ["mimalloc: error: ", "mimalloc: warning: "]),
    ("snmalloc", ["Failed to initialise snmalloc."]),
    ("tcmalloc", ["MALLOC: + %12u (%7.1f MiB) Bytes in malloc metadata"]),
    ("jemalloc", ["<jemalloc>: Error in atexit()"]),
])
def test_an_allocator_is_known_by_its_messages(name, messages):
    library = library_with("padding" * 7011, *messages)
    assert_named(steps("thread", f"now={library}"), library, name)


def test_a_library_that_mentions_allocators_holds_none():
    library = library_with("jemalloc", "<jemalloc>: ", "MALLOC_CONF", "mallctl", "mimalloc: ",
                           "tcmalloc.pageheap_free_bytes", "Bytes in malloc metadata", "snmalloc")
    report = steps("thread", f"now={library}", f"now={host('libinside.so')}", OWN_MUTEX)
    assert [entry["name"] for entry in report["allocators"]] == ["glibc"]
    assert report["allocator"]["coverage"] == "full"


@pytest.mark.parametrize("name", ["redis-cli", "python3", "node", "ruby", "git", "heapjam"])
def test_real_programs_that_hold_none_are_not_said_to(name):
    """A preloaded library starts a thread, so that the program is searched."""
    path = HEAPJAM if name == "heapjam" else Path(program(name)).resolve()
    report = trace([path, "--version"], preload=[LIBRARY, host("libinside.so")],
                   env={"FORCE_IN_CONSTRUCTOR": 1, "MALLOC_ARENA_MAX": 1}).report
    assert [entry for entry in report["allocators"] if entry["module"] == str(path)] == []


@pytest.mark.skipif(len(os.sched_getaffinity(0)) == 1, reason="mold starts no thread on one CPU")
def test_the_mimalloc_in_mold_is_named():
    mold = Path(program("mold")).resolve()
    if b"mimalloc: error" not in mold.read_bytes():
        pytest.skip("this mold has no mimalloc in it")
    tool("gcc", "-c", "-xc", "/dev/null", "-o", "empty.o")
    report = trace([mold, "--no-fork", "--threads=2", "-shared", "empty.o"],
                   preload=[LIBRARY]).report
    [entry] = entries(report, mold)
    assert entry["name"] == "mimalloc" and report["allocator"]["coverage"] != "full"


def test_a_tcmalloc_in_a_stripped_program_is_named():
    tool("gcc", *COMPILE, HOSTS / "steps.c", host("libhost-support.a"), "-s", "-o", "holder",
         "-Wl,-u,tc_malloc", archive("libtcmalloc_minimal.a"), "-lstdc++", "-lm")
    report = trace(["./holder", "thread"]).report
    assert report["allocator"]["name"] == "tcmalloc" and report["allocator"]["coverage"] != "full"


@pytest.mark.parametrize("name", ["mimalloc", "tbbmalloc"])
def test_a_shared_allocator_beside_malloc_is_named(name):
    library = allocator_file(name)
    report = steps("thread", f"now={library}")
    [entry] = [entry for entry in report["allocators"] if entry["name"] == name]
    assert_named(report, entry["module"], name)


def test_the_libc_of_a_namespace_is_named():
    library = host("libinside.so")
    assert_named(steps(f"namespace={library}", OWN_MUTEX), library, "glibc", "dlmopen")


@pytest.mark.parametrize("way", ["now", "namespace"])
def test_the_gate_names_what_it_could_not_see(way):
    library = library_with("Failed to initialise snmalloc.")
    result = run([HEAPJAM, "run", "--quiet", "--fail-above", "100", host("steps"), "thread",
                  f"{way}={library}"])
    assert result.status == 125
    assert f"add --ignore {library.name}" in result.stderr
