"""Frames get the right names, or none."""
import ctypes.util
import http.server
import os
import re
import shutil
import threading
from pathlib import Path

import pytest

from building import HOSTS, SUPPORT, build, line_in, tool
from harness import HEAPJAM, LIBRARY, WITH_STACKS, functions, host, report_of, run, trace

EXPECTED = [(name, "symbols.c", line_in("symbols.c", name), name == "inlined_helper")
            for name in ("inlined_helper", "static_caller", "main")]


def top_frames(report):
    return report["stacks"][0]["frames"]


def described(report):
    return [(frame["function"], frame["file"] and Path(frame["file"]).name, frame["line"],
             frame["inlined"]) for frame in top_frames(report)[:3]]


def assert_unnamed(report, path):
    for frame in top_frames(report)[:2]:
        assert frame["module"] == str(path) and frame["offset"] > 0
        assert frame["function"] is frame["symbol"] is frame["file"] is frame["line"] is None


def capture(path, env=None):
    env = {"HEAPJAM_CAPTURE": "capture", "HEAPJAM_LOG": "off", "HEAPJAM_QUIET": 1, **(env or {})}
    assert run([path], preload=[LIBRARY], env=env).status == 0
    return "capture"


def split_off_debug_file(path, debug_file):
    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", "--compress-debug-sections", path, debug_file)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", path)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("options", ["-O0", "-gdwarf-4", "-fno-pie -no-pie", "-gsplit-dwarf -gz",
                                     "-ffunction-sections -Wl,--gc-sections,--build-id=none"])
def test_frames_have_function_file_and_line(compiler, options):
    report = trace([build("symbols.c", *options.split(), compiler=compiler)]).report
    assert described(report) == EXPECTED
    assert Path(top_frames(report)[0]["file"]).exists()


def test_an_offset_is_what_addr2line_takes():
    frame = top_frames(trace([host("symbols")]).report)[0]
    place = tool("addr2line", "-e", frame["module"], hex(frame["offset"])).split()[0]
    assert place == f"{frame['file']}:{frame['line']}"


def test_stripped_code_never_borrows_the_nearest_exported_name():
    path = build("symbols.c", "-fno-toplevel-reorder", "-fno-reorder-functions", "-s",
                 "-Wl,--export-dynamic-symbol=exported_neighbour")
    assert "exported_neighbour" in tool("nm", "-D", path)
    result = trace([path], env=WITH_STACKS)
    assert_unnamed(result.report, path)
    assert f"host+{top_frames(result.report)[0]['offset']:#x}" in result.stderr


def test_a_symbol_table_alone_gives_functions():
    assert described(trace([build("symbols.c", "-g0")]).report)[:2] == [
        ("static_caller", None, None, False), ("main", None, None, False)]


@pytest.mark.parametrize("debug_file", ["host.debug", ".debug/host.debug"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_link_is_followed_only_to_the_right_file(debug_file, build_id):
    path = build("symbols.c", f"-Wl,--build-id={build_id}")
    split_off_debug_file(path, debug_file)
    assert described(report_of(capture(path))) == EXPECTED
    shutil.copy(build("symbols.c", "-O0", f"-Wl,--build-id={build_id}", name="other"), debug_file)
    assert_unnamed(report_of("capture"), path)


def test_an_installed_debug_file_is_found_by_build_id():
    report = trace([host("symbols")]).report
    [libc] = [module for module in report["modules"] if module["path"].endswith("/libc.so.6")]
    build_id = re.search(r"Build ID: (\w+)", tool("readelf", "--notes", libc["path"]))[1]
    if not Path("/usr/lib/debug/.build-id", build_id[:2], build_id[2:] + ".debug").exists():
        pytest.skip("libc6-dbg is not installed")
    assert top_frames(report)[3]["function"] == "__libc_start_call_main"
    assert top_frames(report)[3]["line"] > 0
    run([host("symbols")], preload=[LIBRARY], env={"HEAPJAM_LOG": "log"})
    text = Path("log").read_text()
    assert "__libc_start_call_main" in text and "libc.so.6+0x" in text


def test_entries_that_dwz_moved_are_found_and_a_wrong_file_is_not_used():
    path = build("symbols.c", SUPPORT / "force.c", SUPPORT / "host.c")  # dwz can't read Clang's
    tool("dwz", "-m", "shared.debug", path, shutil.copy(path, "twin"))
    assert described(report_of(capture(path))) == EXPECTED
    shutil.copy(host("forced"), "shared.debug")
    assert described(report_of("capture"))[0] == ("static_caller", None, None, False)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_names_are_demangled_and_qualified(compiler):
    result = trace([build("symbols_cpp.cpp", compiler=compiler)], env=WITH_STACKS)
    frames = {frame["function"]: frame for frame in top_frames(result.report)}
    method = frames["shop::Basket<char>::make_room(unsigned long)"]
    assert method["symbol"] == "_ZN4shop6BasketIcE9make_roomEm"
    assert "std::vector<char, std::allocator<char> >::reserve(unsigned long)" in frames
    assert any(name.startswith("shop::(anonymous namespace)::fill") for name in frames)
    assert compiler != "g++" or "main::{lambda}::operator()" in frames
    assert "make_room" in result.stderr


@pytest.mark.parametrize("options, start, name", [
    ([], "_ZN", "symbols_rust::shop::make_room"),
    (["-Csymbol-mangling-version=v0"], "_R", "symbols_rust::shop::make_room::<u8>")])
def test_rust_names_are_demangled(options, start, name):
    tool("rustc", "-O", "-g", *options, "-o", "host", "-L", host("libhost-support.a").parent,
         "-lstatic=host-support", HOSTS / "symbols_rust.rs")
    [frame] = [frame for frame in top_frames(trace(["./host"]).report) if frame["function"] == name]
    assert frame["symbol"].startswith(start)
    assert frame["line"] == line_in("symbols_rust.rs", "make_room")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_rebuilt_program_gets_a_remark_and_no_names(build_id):
    path = build("symbols.c", f"-Wl,--build-id={build_id}")
    assert str(path) not in " ".join(report_of(capture(path))["remarks"])
    build("symbols.c", "-O0", f"-Wl,--build-id={build_id}")
    os.utime(path, (0, 0))
    assert_unnamed(report_of("capture"), path)
    text = run([HEAPJAM, "report", "capture"]).stdout
    assert f"{path} has changed since" in " ".join(text.split())


@pytest.mark.parametrize("replace", [os.mkfifo, os.mkdir, Path.touch, lambda path: None])
def test_whatever_replaces_a_module_is_left_alone(replace):
    path = Path(shutil.copy(host("symbols"), "host")).resolve()
    capture(path)
    path.unlink()
    replace(path)
    report = report_of("capture")
    assert_unnamed(report, path)
    assert str(path) in " ".join(report["remarks"])


def test_builds_at_other_paths_and_addresses_merge_by_name():
    os.rename(capture(build("symbols.c", name="server")), "first")
    os.mkdir("other")
    capture(build("symbols.c", "-fno-pie", "-no-pie", name="other/server"))
    [stack] = report_of("first", "capture")["stacks"]
    assert stack["count"] == 2 and functions(stack)[0] == "inlined_helper"


@pytest.fixture
def debuginfod():
    """A stripped host, and the settings for a server on loopback that has its debug file."""
    path = build("symbols.c", "-Wl,--build-id=0x0123456789abcdef")
    split_off_debug_file(path, "buildid/0123456789abcdef/debuginfo")
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield path, {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                     "DEBUGINFOD_CACHE_PATH": Path("cache").resolve(), "no_proxy": "127.0.0.1"}
        server.shutdown()


@pytest.mark.skipif(not ctypes.util.find_library("debuginfod"), reason="needs libdebuginfod")
def test_debuginfod_serves_the_report_command_but_never_an_exit(debuginfod):
    path, env = debuginfod
    assert_unnamed(trace([path], env=env).report, path)
    assert_unnamed(report_of(capture(path)), path)
    assert not Path("cache").exists()
    assert "inlined_helper" in run([HEAPJAM, "report", "capture"], env=env).stdout


def test_without_lines_calls_in_one_function_stay_apart_until_they_are_merged():
    tool("objcopy", "--strip-debug", host("two_sites"), "no-lines")
    path = capture("./no-lines")
    stacks = report_of(path)["stacks"]
    assert [(functions(stack)[0], stack["count"]) for stack in stacks] == [
        ("wait_at_either", 2), ("wait_at_either", 1)]
    Path(path).rename("first")
    assert [stack["count"] for stack in report_of("first", capture("./no-lines"))["stacks"]] == [6]


def test_a_path_that_is_not_utf_8_keeps_its_names():
    folder = Path(os.fsdecode(b"caf\xe9"))
    folder.mkdir()
    path = shutil.copy(host("forced"), folder)
    for report in trace([path]).report, report_of(capture(path)):
        assert functions(report["stacks"][0])[:3] == ["wait_in_malloc", "wait_often", "main"]
