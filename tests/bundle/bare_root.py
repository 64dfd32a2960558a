"""The bundle, in a root with an old glibc, /proc, /dev/null and nothing else, for an ordinary user.

scripts/test-bundle runs this as root, in a mount namespace of its own. BUNDLE names the tarball,
and XDG_CACHE_HOME leads to the glibcs.
"""
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from building import HOSTS, SUPPORT, tool
from harness import (CPU, SOURCE, VERSIONS, finish, functions, read_json, run, stacks_through,
                     started, waits_in)

NOBODY = 65534
HEAPJAM, LIBRARY = "/opt/moved/bin/heapjam", "/opt/moved/lib/libheapjam.so"
ENTER = """import json, os, sys
root, user, environment, command = json.loads(sys.argv[1])
os.chroot(root); os.chdir("/tmp"); os.setgroups([]); os.setgid(user); os.setuid(user)
os.execve(command[0], command, environment)"""


def sysroot(version):
    found = list(VERSIONS.glob(f"glibc-{version}/{CPU}-*/sysroot"))
    assert found, f"glibc {version} is not installed: run scripts/install-versions"
    return found[0]


def copy_glibc(version, root):
    for pattern in "ld-linux*", "libc.so.6", "libpthread.so.0", "libdl.so.2":
        shutil.copy(next(sysroot(version).glob(f"lib*/{pattern}")), root / "lib64")


def compile_for_old_glibc(output, *arguments):
    old = sysroot("2.28")
    tool("gcc", f"--sysroot={old}", f"-B{old}/usr/lib64", f"-L{old}/usr/lib64", f"-L{old}/lib64",
         "-O2", "-g", "-fno-builtin", "-fomit-frame-pointer", "-D_GNU_SOURCE", f"-I{SOURCE}",
         "-Dgettid()=syscall(SYS_gettid)", "-include", "sys/syscall.h",
         "-o", output, *arguments, "-pthread", "-ldl")


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    root = tmp_path_factory.mktemp("template")
    for folder in "lib64", "opt", "bin", "proc", "dev", "tmp":
        (root / folder).mkdir()
    (root / "lib").symlink_to("lib64")
    copy_glibc("2.28", root)
    for name in "forced", "on_demand":
        compile_for_old_glibc(root / "bin" / name, HOSTS / f"{name}.c", SUPPORT / "force.c",
                              SUPPORT / "host.c")
    compile_for_old_glibc(root / "opt/libbump.so", "-shared", "-fPIC", HOSTS / "libbump.c")
    tool("tar", "--extract", "--file", os.environ["BUNDLE"], "--directory", root / "opt")
    next((root / "opt").glob(f"heapjam-*-{CPU}")).rename(root / "opt/moved")
    return root


@pytest.fixture(autouse=True)
def root(template, in_empty_folder):
    """Each test has a copy, as the folder root/."""
    shutil.copytree(template, "root", symlinks=True)
    Path("root").chmod(0o755)
    Path("root/tmp").chmod(0o1777)
    Path("root/dev/null").touch()
    tool("mount", "--bind", "/dev/null", "root/dev/null")
    tool("mount", "--types", "proc", "proc", "root/proc")


def inside(*command, user=NOBODY, **environment):
    """A command that runs this one in the root, with no other variables."""
    return [sys.executable, "-I", "-c", ENTER,
            json.dumps(["root", user, environment, [str(word) for word in command]])]


def succeed(*command, **options):
    result = run(inside(*command, **options))
    assert result.status == 0, result.stderr
    return result


def assert_whole_and_named(report, waits=7, callers=("wait_in_malloc", "wait_often", "main"),
                           glibc="2.28"):
    """The hosts have no frame pointers, so only libunwind can get this far."""
    [stack] = stacks_through(report, callers[0])
    names = [name for name in functions(stack) if name != "__libc_start_call_main"]
    assert names == [*callers, "__libc_start_main", "_start"]
    assert stack["frames"][0]["line"] and stack["count"] == waits
    assert report["allocator"]["coverage"] == "full"
    assert report["allocator"]["version"] == glibc


def preloaded_report(library=LIBRARY, **environment):
    result = succeed("/bin/forced", LD_PRELOAD=library, HEAPJAM_LOG="log.json", HEAPJAM_TOP="3",
                     **environment)
    assert re.search(r"7 waits.*wait_in_malloc +forced\.c:", result.stderr, re.DOTALL)
    return read_json("root/tmp/log.json")


def run_report(*options, heapjam=HEAPJAM, **environment):
    succeed(heapjam, "run", "-o", "run.json", *options, "--", "/bin/forced", **environment)
    return read_json("root/tmp/run.json")


def force_waits(process, count):
    for _ in range(count):
        print("w", end="", file=process.stdin, flush=True)
        assert process.stdout.readline() == "ok\n"


def test_a_preloaded_host_reports_as_it_ends():
    assert_whole_and_named(preloaded_report())


def test_a_preloaded_host_needs_neither_proc_nor_dev():
    tool("umount", "root/proc", "root/dev/null")
    Path("root/dev/null").unlink()
    # Forcing a wait takes /proc, so this one only starts its thread.
    succeed("/bin/forced", 0, LD_PRELOAD=LIBRARY, HEAPJAM_LOG="log.json")
    report = read_json("root/tmp/log.json")
    assert report["processes"][0]["threads"] == 2 and "frame pointers" not in str(report)


def test_without_the_bundles_libunwind_the_report_says_so():
    Path("root/opt/moved/lib/libheapjam-unwind.so").unlink()
    assert "Stacks follow frame pointers only" in str(run_report())


@pytest.mark.parametrize("options", [[], ["--release-stack"]])
def test_run(options):
    assert_whole_and_named(run_report(*options))


def test_links_to_the_command_and_the_library_work():
    Path("root/bin/heapjam").symlink_to(HEAPJAM)
    Path("root/lib64/libheapjam.so").symlink_to(LIBRARY)
    assert_whole_and_named(run_report(heapjam="/bin/heapjam"))
    assert_whole_and_named(preloaded_report("libheapjam.so"))


def test_run_works_from_a_folder_that_ld_preload_cannot_name():
    Path("root/opt/moved").rename("root/opt/a b:c")
    assert_whole_and_named(run_report(heapjam="/opt/a b:c/bin/heapjam"))


def test_the_hosts_libraries_do_not_reach_the_command():
    Path("root/opt/own").mkdir()
    for name in "libglib-2.0.so.0", "libdw.so.1", "libz.so.1", "libm.so.6":
        Path("root/opt/own", name).write_text("not a library")
    assert_whole_and_named(run_report(LD_LIBRARY_PATH="/opt/own"))
    result = succeed(HEAPJAM, "--version", LD_PRELOAD="/opt/own/libz.so.1")
    assert result.stdout.startswith("heapjam ") and result.stderr == ""


def test_the_host_gets_only_heapjams_library_and_its_own_variables():
    command = inside(HEAPJAM, "run", "--", "/bin/on_demand", LD_LIBRARY_PATH="/opt/own")
    with started(command) as heapjam:
        force_waits(heapjam, 1)
        pid = Path(f"/proc/{heapjam.pid}/task/{heapjam.pid}/children").read_text().strip()
        variables = Path(f"/proc/{pid}/environ").read_text().split("\0")[:-1]
        mapped = re.findall(r"/opt/moved/(.*)", Path(f"/proc/{pid}/maps").read_text())
        assert finish(heapjam).status == 0
    assert set(mapped) == {"lib/libheapjam.so", "lib/libheapjam-unwind.so"}
    assert {each for each in variables if not each.startswith(("HEAPJAM_", "ASAN_OPTIONS="))} == {
        "LD_LIBRARY_PATH=/opt/own", f"LD_PRELOAD={LIBRARY}"}


def test_the_systems_loader_judges_an_allocator():
    def run_under(allocator):
        return run(inside(HEAPJAM, "run", "--allocator", allocator, "--", "/lib64/libc.so.6"))

    Path("root/opt/text.so").write_text("not a library")
    assert "cannot preload '/opt/text.so'" in run_under("/opt/text.so").stderr
    assert "jemalloc is not installed" in run_under("jemalloc").stderr
    shutil.copy("root/opt/libbump.so", "root/lib64/libjemalloc.so.2")
    for allocator in "/opt/libbump.so", "jemalloc":
        result = run_under(allocator)
        assert result.status == 0 and "GNU C Library" in result.stdout, result.stderr


def test_report_and_top_read_a_live_capture():
    with started(inside("/bin/on_demand", LD_PRELOAD=LIBRARY, HEAPJAM_CAPTURE="live")) as host:
        force_waits(host, 3)
        report = json.loads(succeed(HEAPJAM, "report", "--format", "json", "live").stdout)
        assert_whole_and_named(report, 3, ["wait_here", "main"])
        top = succeed(HEAPJAM, "top", "--format", "json", "--updates", 1, "-i", 0.1, "live")
        assert json.loads(top.stdout)["processes"][0]["pid"] == host.pid


def test_attach_hands_the_host_a_libunwind():
    copy_glibc("2.34", Path("root"))  # the oldest that it attaches to
    with started(inside("/bin/on_demand")) as host:
        force_waits(host, 1)
        with started(inside(HEAPJAM, "attach", "-o", "attach.json", host.pid, user=0)) as heapjam:
            assert "until Ctrl-C" in heapjam.stderr.readline()
            force_waits(host, 3)
            heapjam.send_signal(signal.SIGINT)
            assert finish(heapjam).status == 0
        assert finish(host).status == 0
    assert_whole_and_named(read_json("root/tmp/attach.json"), 3, ["wait_here", "main"], "2.34")


def test_tune_times_remedies():
    result = succeed(HEAPJAM, "tune", "--all", "--runs", 3, "-f", "json", "--", "/bin/forced", 1)
    report = json.loads(result.stdout)
    timed = [each for each in report["candidates"] if each["status"] == "ok"]
    assert timed and all(len(each["wall_ns"]["samples"]) == 3 for each in timed)


def test_a_locale_that_needs_a_module_loads_none():
    """A module of this system's glibc could crash a program that has another in it."""
    Path("locales").mkdir()
    tool("localedef", "--inputfile=C", "--charmap=EUC-JP", "locales/C.EUC-JP")
    result = run(["strace", "-e", "openat", "-o", "calls", f"root{HEAPJAM}", "report", "\u00e9"],
                 env={"LOCPATH": Path("locales").resolve(), "LC_ALL": "C.EUC-JP"})
    assert result.status == 1 and "No such file" in result.stderr
    opened = Path("calls").read_text()
    assert "C.EUC-JP/LC_CTYPE" in opened and ".so" not in opened


def test_debug_files_come_through_the_systems_debuginfod_find():
    build_id = re.search(r"Build ID: (\w+)", tool("readelf", "--notes", "root/bin/forced"))[1]
    served = Path("server/buildid", build_id)
    served.mkdir(parents=True)
    shutil.copy("root/bin/forced", served / "debuginfo")
    tool("strip", "root/bin/forced")
    succeed("/bin/forced", LD_PRELOAD=LIBRARY, HEAPJAM_CAPTURE="stripped")

    def waits_named(**env):
        command = [f"root{HEAPJAM}", "report", "-f", "json", "--sysroot=root", "root/tmp/stripped"]
        return waits_in(json.loads(run(command, env=env).stdout), "wait_in_malloc")

    assert waits_named() == 0
    assert waits_named(DEBUGINFOD_URLS=Path("server").resolve().as_uri(),
                       DEBUGINFOD_CACHE_PATH=Path("cache").resolve()) == 7


def test_every_package_in_it_has_its_licence():
    folder = Path("root/opt/moved/share/doc/heapjam/licences")
    sources = dict(re.findall(r"^([^# ]+) (\S+)=\S+$", (folder / "packages.txt").read_text(), re.M))
    assert {"glibc", "glib2.0", "pcre2", "elfutils", "libiberty", "libunwind", "jansson", "zlib",
            "xz-utils", "bzip2", "ncurses"} <= set(sources.values())
    for name in "../copyright", "LGPL-2.1", "LGPL-3", "GPL-3", *map("{}.copyright".format, sources):
        assert "copyright" in (folder / name).read_text().lower()


@pytest.fixture
def only_musl(root):
    """Leaves musl's one file in place of glibc, as on Alpine."""
    for file in Path("root/lib64").iterdir():
        file.unlink()
    shutil.copy(f"/lib/ld-musl-{CPU}.so.1", "root/lib")
    tool("musl-gcc", "-O2", "-g", "-fno-builtin", "-D_GNU_SOURCE", f"-I{SOURCE}", "-o",
         "root/bin/forced", HOSTS / "forced.c", SUPPORT / "force.c", SUPPORT / "host.c")


@pytest.mark.parametrize("get_report", [preloaded_report, run_report])
def test_a_root_with_only_musl(only_musl, get_report):
    report = get_report()
    [stack] = report["stacks"]
    assert functions(stack) == ["wait_in_malloc", "wait_often", "main", None]
    assert (stack["count"], stack["truncated"]) == (7, False)
    assert (report["allocator"]["name"], report["allocator"]["coverage"]) == ("musl", "full")


@pytest.mark.parametrize("allocator", ["jemalloc", "mimalloc"])
def test_an_allocator_is_found_there_by_its_name(only_musl, allocator):
    assert "for musl" in run(inside(HEAPJAM, "run", "--allocator", allocator, "/bin/forced")).stderr
    shutil.copy(VERSIONS / f"musl/lib{allocator}.so.2", "root/lib")
    succeed(HEAPJAM, "run", "-o", "run.json", "--allocator", allocator, "/bin/forced", 0)
    assert read_json("root/tmp/run.json")["allocator"]["name"] == allocator
