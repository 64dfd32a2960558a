"""Java, JavaScript and Python frames get their names from perf maps, and only from their own."""
import contextlib
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from attaching import attached, detach
from building import HOSTS, tool
from harness import (HEAPJAM, LIBRARY, environment, finish, functions, host, in_namespaces,
                     program, read_json, report_of, run, stacks_through, started, trace,
                     version_file, wait_until)

SCRIPTS = HOSTS / "real"
ONE_ARENA = {"MALLOC_ARENA_MAX": 1}
CAPTURING = {"HEAPJAM_CAPTURE": "capture", "HEAPJAM_LOG": "off", "HEAPJAM_QUIET": 1, **ONE_ARENA}
JAVA_FLAGS = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
              "-XX:+PreserveFramePointer"]
NODE_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
RESTOCK = "Shop.restock(java.lang.String, int)"
PYTHON_STACK = ["Shop.restock", "order", "<module>"]


def map_of(pid):
    return Path(f"/tmp/perf-{pid}.map")


@pytest.fixture(autouse=True)
def pids():
    """A list for the pids whose maps are to be removed."""
    noted = []
    yield noted
    for pid in noted:
        map_of(pid).unlink(missing_ok=True)


def java(*flags):
    """Compiles each method as it gets hot, while the caller waits, and inlines none."""
    if not Path("Shop.class").exists():
        tool("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", SCRIPTS / "Shop.java")
    return [program("java"), "-XX:-UsePerfData", "-Xbatch", "-XX:-Inline", *flags, "Shop",
            host("libscripted.so")]


def node(*flags):
    return [program("node"), "--allow-natives-syntax", *flags, SCRIPTS / "shop.js",
            host("libscripted.so")]


def python(*flags):
    return [version_file("python-3.12", "bin/python3.12"), *flags, SCRIPTS / "shop.py",
            host("libscripted.so")]


def forced(report):
    """The stacks of the waits that libscripted forced."""
    stacks = stacks_through(report, "wait_once") + stacks_through(report, "Java_Shop_waitOnce")
    assert stacks
    return stacks


def generated(stack):
    return [frame for frame in stack["frames"] if frame["module"] is None]


def names(report):
    return [frame["function"] for frame in generated(forced(report)[0])]


def remarks(report):
    return " ".join(report["remarks"])


def traced(pids, command):
    result = trace(command, env=ONE_ARENA)
    pids.append(result.pid)
    return result.report


def captured(pids, command):
    """Returns the map of a process that has left the file "capture"."""
    result = run(command, preload=[LIBRARY], env=CAPTURING)
    pids.append(result.pid)
    assert result.status == 0, result.stderr
    return map_of(result.pid)


@contextlib.contextmanager
def edited(path):
    """Keeps the file's times."""
    before = path.stat()
    with path.open("r+b") as file:
        yield file
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_java_methods_are_named_without_what_differs_between_runs(pids):
    report = traced(pids, java(*JAVA_FLAGS))
    assert {"Shop.waitOnce(int)", RESTOCK, "Shop$$Lambda.accept(int)"} <= set(names(report))
    [frame] = [frame for frame in forced(report)[0]["frames"] if frame["function"] == RESTOCK]
    assert frame["symbol"] == f"long {RESTOCK}"
    assert "Java" not in remarks(report)


def test_a_remark_warns_of_a_jvm_without_frame_pointers(pids):
    assert "unless java is started with -XX:+PreserveFramePointer" in remarks(
        traced(pids, java(*JAVA_FLAGS[:2])))


@pytest.mark.parametrize("flags", [JAVA_FLAGS, ["-XX:+PreserveFramePointer"], []])
def test_two_runs_of_a_java_program_share_their_stack(pids, flags):
    for name in ("first.json", "second.json"):
        traced(pids, java(*flags))
        os.rename("report.json", name)
    stacks = forced(report_of("first.json", "second.json"))
    assert {stack["count"] for stack in stacks} == {2}
    changes = json.loads(run([HEAPJAM, "diff", "-f", "json", "first.json", "second.json"]).stdout)
    [change] = stacks_through(changes, "Java_Shop_waitOnce") or stacks_through(changes, "wait_once")
    assert change["before"]["count"] == change["after"]["count"] == 1


def test_jcmd_names_the_methods_of_a_running_jvm(pids):
    with started(java("-XX:+PreserveFramePointer"), preload=[LIBRARY], env=CAPTURING) as process:
        pids.append(process.pid)
        assert process.stdout.readline() == "ready\n"
        assert "jcmd PID Compiler.perfmap" in remarks(report_of("capture"))
        tool("jcmd", process.pid, "Compiler.perfmap")
        assert RESTOCK in names(report_of("capture"))


def test_a_javascript_function_has_one_name_and_place_in_every_tier(pids):
    report = traced(pids, node(*NODE_FLAGS))
    frames = [frame for stack in forced(report) for frame in generated(stack)
              if frame["function"] == "restock"]
    assert {(frame["file"], frame["line"]) for frame in frames} == {(str(SCRIPTS / "shop.js"), 5)}
    assert sum(stack["count"] for stack in stacks_through(report, "restock")) == 2
    assert all(f"restock {SCRIPTS}/shop.js:5:" in frame["symbol"] for frame in frames)


def test_the_walk_passes_pythons_trampolines_to_the_programs_start(pids):
    [stack] = forced(traced(pids, python("-X", "perf")))
    assert [(frame["function"], frame["file"]) for frame in generated(stack)] == [
        (name, str(SCRIPTS / "shop.py")) for name in PYTHON_STACK]
    assert generated(stack)[0]["symbol"] == f"py::Shop.restock:{SCRIPTS}/shop.py"
    assert not stack["truncated"] and "Py_BytesMain" in functions(stack)


@pytest.mark.parametrize("command, flags", [(java, JAVA_FLAGS), (node, NODE_FLAGS),
                                            (python, ["-X perf"])])
def test_a_remark_names_the_runtimes_flags(pids, command, flags):
    [remark] = [text for text in traced(pids, command())["remarks"] if " Start " in text]
    assert " ".join(flags) in remark


def test_an_attachments_capture_takes_a_map_that_was_written_before_it(pids):
    script = ("import ctypes, os, sys; wait_once = ctypes.CDLL(sys.argv[1]).wait_once\n"
              "def restock(): wait_once(1); os.write(1, b'\\n'); os.read(0, 1)\n"
              "restock(); restock()")
    interpreter, *_, library = python()
    with started([interpreter, "-X", "perf", "-c", script, library], env=ONE_ARENA) as process:
        pids.append(process.pid)
        process.stdout.readline()
        written_ns = map_of(process.pid).stat().st_mtime_ns
        wait_until(lambda: time.time_ns() > written_ns + 2e9)
        with attached(process.pid, "--capture", "capture") as heapjam:
            print(file=process.stdin, flush=True)
            process.stdout.readline()
            detach(heapjam)
    assert map_of(process.pid).stat().st_mtime_ns == written_ns
    assert names(report_of("capture"))[0] == "restock"


def test_run_names_the_frames_of_a_child(pids):
    assert run([HEAPJAM, "run", "-o", "run.json", "sh", "-c", '"$@"; :', "sh",
                *python("-X", "perf")], env=ONE_ARENA).status == 0
    report = read_json("run.json")
    pids.extend(process["pid"] for process in report["processes"])
    assert names(report) == PYTHON_STACK


def in_container():
    """A pid namespace with its own /tmp, where the folders that the test needs are still seen."""
    needed = {Path(*path.parts[:3]) for path in (Path.cwd(), LIBRARY, SCRIPTS, python()[0])
              if path.parts[1] == "tmp"}
    binds = "".join(f"mkdir -p new/{path.name} && mount --bind {path} new/{path.name} && "
                    for path in needed)
    script = (f"mkdir new && mount -t tmpfs none new && touch new/inside && {binds}"
              'mount --rbind new /tmp && exec "$@"')
    return [*in_namespaces("--mount", "--pid", "--fork", "--mount-proc"), "sh", "-c", script, "sh"]


def test_a_containers_map_is_read_while_it_lives_and_at_its_exit():
    preload = "LD_PRELOAD=" + environment(preload=[LIBRARY])["LD_PRELOAD"]
    with started([*in_container(), "env", preload, *python("-X", "perf")],
                 env={**CAPTURING, "HEAPJAM_LOG": "exit.json"}) as process:
        assert process.stdout.readline() == "ready\n"
        report = report_of("capture")
        assert report["processes"][0]["pid"] == 1 and names(report) == PYTHON_STACK
        assert finish(process).status == 0
    assert names(read_json("exit.json")) == PYTHON_STACK


def test_a_containers_libraries_are_found_and_top_keeps_its_map_after_its_end():
    preload = "LD_PRELOAD=" + environment(preload=[LIBRARY])["LD_PRELOAD"]
    *command, library = python("-X", "perf")
    script = f'cp {library} /tmp/only-here.so && exec "$@" /tmp/only-here.so'
    with started([*in_container(), "sh", "-c", script, "sh", "env", preload, *command],
                 env=CAPTURING) as process:
        assert process.stdout.readline() == "ready\n"
        assert forced(report_of("capture"))[0]["frames"][0]["module"] == "/tmp/only-here.so"
        with started([HEAPJAM, "top", "-n", 3, "-i", "0.1", "capture"]) as top:
            first = "".join(iter(top.stdout.readline, "\n"))
            assert finish(process).status == 0
            last = top.stdout.read().split("The host has ended.")[1]
    assert "Shop.restock" in last, first


def test_run_keeps_the_map_of_a_container_that_has_ended():
    command = [HEAPJAM, "run", "-o", "run.json", *in_container(), *java(*JAVA_FLAGS)]
    with started(command, env={**ONE_ARENA, "TMPDIR": Path.cwd()}) as process:
        assert process.stdout.readline() == "ready\n"
        wait_until(lambda: any(os.path.exists(fd / "inside")
                               for fd in Path(f"/proc/{process.pid}/fd").iterdir()))
        assert finish(process).status == 0
    assert RESTOCK in names(read_json("run.json"))


def give_away(path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(path, 65534, -1)


def move_in_time(seconds):
    return lambda path: os.utime(path, (0, path.stat().st_mtime + seconds))


def replace_with_link(path):
    shutil.copy2(path, "elsewhere")
    path.unlink()
    path.symlink_to(Path("elsewhere").resolve())


def replace_with_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize("spoil, reason", [
    (give_away, "belongs to another user"), (move_in_time(-600), "is older than the process"),
    (move_in_time(600), "was written after the process"),
    (replace_with_link, "is not a regular file"), (replace_with_pipe, "is not a regular file")])
def test_a_map_that_may_not_be_the_hosts_is_not_used(pids, spoil, reason):
    path = captured(pids, python("-X", "perf"))
    assert names(report_of("capture")) == PYTHON_STACK
    spoil(path)
    report = report_of("capture")
    assert names(report) == [None] * 3 and f"{path} {reason}" in remarks(report)


def test_a_map_may_be_copied_to_a_debug_folder_or_under_a_root(pids):
    path = captured(pids, python("-X", "perf"))
    Path("root/var/scratch").mkdir(parents=True)
    Path("root/tmp").symlink_to("/var/scratch")
    Path("maps").mkdir()
    shutil.copy2(path, "root/var/scratch")
    move_in_time(600)(Path(shutil.move(path, "maps")))
    report = report_of("capture")
    assert names(report) == [None] * 3 and "--debug-dir FOLDER" in remarks(report)
    assert names(report_of("--debug-dir", "maps", "capture")) == PYTHON_STACK
    assert names(report_of("--sysroot", "root", "capture")) == PYTHON_STACK


def add_lines(path, text):
    """Appends to a map. {at} is the address of the innermost Python frame."""
    at = b"%x" % generated(forced(report_of("capture"))[0])[0]["offset"]
    with edited(path) as file:
        file.seek(0, os.SEEK_END)
        file.write(text.replace(b"{at}", at))


def test_damaged_lines_are_skipped_and_later_ones_win(pids):
    path = captured(pids, python("-X", "perf"))
    add_lines(path, b"\n".join([
        b"{at} 1 earlier", b"0x{at} 0x1 later \xff", b"", b"{at}", b"{at} 1", b"{at} 1 ",
        b"{at} 0 empty", b"{at} zz bad", b"{at} 1 zero\0byte", b"0 ffffffffffffffff all",
        b"10000000000{at} 1 wrapped", b"{at} 1 " + b"long" * 50000, b"{at} 1 unfinished"]))
    assert names(report_of("capture")) == ["later \ufffd", *PYTHON_STACK[1:]]


def test_the_end_of_a_huge_map_is_read(pids):
    path = captured(pids, python("-X", "perf"))
    with edited(path) as file:
        lines = file.read()
        file.seek(1 << 40)
        file.write(b"\n" + lines)
    assert names(report_of("capture")) == PYTHON_STACK


def test_each_runtimes_names_are_cleaned(pids):
    path = captured(pids, python("-X", "perf"))
    for raw, expected in {
        "LazyCompile:*fill /my app/a.js:3:9": ("fill", "/my app/a.js", 3),
        "JS:^get size file:///a.mjs:10:1": ("get size", "/a.mjs", 10),
        "JS:~ node:internal/main:1:1": ("(anonymous)", "node:internal/main", 1),
        "JS:*'run evalmachine.<anonymous>:2:5": ("run", "evalmachine.<anonymous>", 2),
        "JS:sum-3-turbofan": ("sum-3", None, None),
        "Builtin:ArrayMap": ("Builtin:ArrayMap", None, None),
        "py::f.<locals>.g:/a:b/c.py": ("f.<locals>.g", "/a:b/c.py", None),
        "byte[] a.B$$Lambda$14/0x0000000800c01a08.get()": ("a.B$$Lambda.get()", None, None),
        "StubRoutines (1)": ("StubRoutines (1)", None, None),
    }.items():
        add_lines(path, b"{at} 1 %s\n" % raw.encode())
        frame = generated(forced(report_of("capture"))[0])[0]
        assert (frame["symbol"], frame["function"], frame["file"], frame["line"]) == (
            raw, *expected)


def test_merges_go_by_name_and_file_and_never_by_address(pids):
    report = traced(pids, python("-X", "perf"))
    report["stacks"] = forced(report)

    def variant(name, **fields):
        copy = json.loads(json.dumps(report))
        copy["processes"][0]["pid"] = ord(name)  # or it would be a snapshot of the same process
        generated(copy["stacks"][0])[0].update(fields)
        Path(name).write_text(json.dumps(copy))
        return name

    def merged(first, second):
        return len(report_of(variant("a", **first), variant("b", **second))["stacks"])

    nameless = {"function": None, "symbol": None, "file": None}
    assert merged({}, {"offset": 4096, "symbol": "another tier"}) == 1
    assert merged(nameless, {**nameless, "offset": 4096}) == 1
    assert merged({}, {"function": "other"}) == merged({}, {"file": "/other.py"}) == 2
    assert merged({}, nameless) == 2
