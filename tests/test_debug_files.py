"""--debug-dir, --sysroot and .gnu_debugdata give names to what ran stripped, or elsewhere."""
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from building import SUPPORT, build, tool
from harness import HEAPJAM, functions, host, read_json, report_of, run, trace
from test_symbols import EXPECTED, assert_unnamed, capture, described


def put(source, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, path))


def build_id(path):
    return re.search(r"Build ID: (\w+)", tool("readelf", "--notes", path))[1]


def stripped(name, how="--strip-all"):
    tool("objcopy", how, host(name), "app")
    return Path("app").resolve()


def remarks(report):
    return " ".join(report["remarks"])


@pytest.fixture(params=["capture", "report.json"])
def recorded(request):
    """A capture or a JSON report of the stripped program "app", which is gone."""
    path = stripped("symbols")
    capture(path)
    path.unlink()
    Path("report.json").write_text(json.dumps(report_of("capture")))
    return request.param


@pytest.mark.parametrize("place", ["whole", "a/b/c/anything.debug", ".build-id/{}/{}.debug"])
def test_a_debug_folder_may_have_any_layout(recorded, place):
    number = build_id(host("symbols"))
    path = put(host("symbols"), Path("debug", place.format(number[:2], number[2:])))
    if path.suffix:
        tool("objcopy", "--only-keep-debug", path)
    tool("objcopy", "--strip-all", host("symbols"), "debug/app")
    Path("debug/circle").symlink_to(".")
    os.mkfifo("debug/pipe")
    Path("empty").mkdir()
    report = report_of("--debug-dir", "empty", "--debug-dir", "debug", recorded)
    assert described(report) == EXPECTED
    assert "/app " not in remarks(report)


def test_the_remark_on_a_missing_module_names_both_routes_and_the_build_id(recorded):
    remark = remarks(report_of(recorded))
    assert f"{Path('app').resolve()} can't be read" in remark
    assert all(word in remark for word in ["--debug-dir", "--sysroot", build_id(host("symbols"))])


def test_links_are_resolved_inside_the_root(recorded):
    inside = Path("root", *Path("app").resolve().parts[1:])
    inside.parent.mkdir(parents=True)
    put(host("symbols"), "root/store/real")
    Path("root/current").symlink_to("../../../store")
    inside.symlink_to("/current/real")
    assert described(report_of("--sysroot", "root", recorded)) == EXPECTED

    for target in (host("symbols"), Path("../" * 40, *host("symbols").parts[1:]), "app"):
        inside.unlink()
        inside.symlink_to(target)
        report = report_of("--sysroot", "root", recorded)
        assert_unnamed(report, Path("app").resolve())
        assert "can't be read under the root" in remarks(report)


def test_a_roots_own_debug_files_are_found(recorded):
    number = build_id(host("symbols"))
    put(host("symbols"), f"root/usr/lib/debug/.build-id/{number[:2]}/{number[2:]}.debug")
    assert described(report_of("--sysroot", "root", recorded)) == EXPECTED


@pytest.mark.parametrize("is_present", [False, True])
def test_another_build_is_never_used_and_the_remark_says_so(recorded, is_present):
    put(host("two_sites"), "debug/app.debug")
    if is_present:
        stripped("symbols")
    report = report_of("--debug-dir", "debug", recorded)
    assert_unnamed(report, Path("app").resolve())
    other = build_id(host("two_sites"))
    assert f"debug/app.debug has another build id ({other})" in remarks(report)
    assert remarks(report).count("/app ") == 1


def test_another_build_under_the_root_is_not_used(recorded):
    put(host("two_sites"), Path("root", *Path("app").resolve().parts[1:]))
    report = report_of("--sysroot", "root", recorded)
    assert_unnamed(report, Path("app").resolve())
    assert "has another build id under the root" in remarks(report)


def test_a_module_without_a_build_id_is_not_matched_by_its_name():
    path = build("symbols.c", "-Wl,--build-id=none")
    capture(path)
    put(path, "debug/host")
    path.unlink()
    report = report_of("--debug-dir", "debug", "capture")
    assert_unnamed(report, path)
    assert "-Wl,--build-id" in remarks(report)


def test_a_dwz_file_is_found_in_a_debug_folder():
    path = build("symbols.c", SUPPORT / "force.c", SUPPORT / "host.c")
    tool("dwz", "-m", "shared.debug", path, shutil.copy(path, "twin"))
    capture(path)
    Path("debug/common").mkdir(parents=True)
    path.rename("debug/host")
    os.rename("shared.debug", "debug/common/renamed")
    assert described(report_of("--debug-dir", "debug", "capture")) == EXPECTED


@pytest.mark.parametrize("command", [["report", "x"], ["diff", "x", "x"], ["top", "x"],
                                     ["run", "true"]])
@pytest.mark.parametrize("option", ["--debug-dir", "--sysroot"])
def test_a_folder_that_does_not_exist_is_an_error(command, option):
    result = run([HEAPJAM, command[0], option, "nowhere", *command[1:]])
    assert result.status != 0
    assert f"{option} takes a folder that exists, not 'nowhere'" in result.stderr


def test_diff_top_and_run_take_a_debug_folder():
    put(host("symbols"), "debug/whole")
    capture(stripped("symbols"))
    for command, *operands in (["diff", "-f", "json", "capture", "capture"],
                               ["top", "-n", 3, "capture"],
                               ["run", "-n", 3, "-o", "off", "./app"]):
        result = run([HEAPJAM, command, "--debug-dir", "debug", *operands])
        assert "inlined_helper" in result.stdout + result.stderr, command


def test_a_json_report_with_functions_gets_lines_unless_it_is_a_merge():
    put(host("symbols"), "debug/whole")
    trace([stripped("symbols", "--strip-debug")])
    assert described(report_of("--debug-dir", "debug", "report.json")) == EXPECTED
    os.rename("report.json", "first.json")
    trace(["./app"])
    Path("merged.json").write_text(json.dumps(report_of("first.json", "report.json")))
    report = report_of("--debug-dir", "debug", "merged.json")
    assert described(report)[0] == ("static_caller", None, None, False)
    assert "added up when processes were merged" in remarks(report)


def test_stacks_that_turn_out_equal_are_added_up():
    for name, options in (("first", []), ("second", ["-fno-pie", "-no-pie"])):
        os.mkdir(name)
        path = build("symbols.c", *options, name=f"{name}/server")
        put(path, f"debug/{name}")
        tool("objcopy", "--strip-all", path)
        trace([path])
        os.rename("report.json", f"{name}.json")
    Path("merged.json").write_text(json.dumps(report_of("first.json", "second.json")))
    assert [stack["count"] for stack in read_json("merged.json")["stacks"]] == [1, 1]
    [stack] = report_of("--debug-dir", "debug", "merged.json")["stacks"]
    assert stack["count"] == 2 and functions(stack)[0] == "inlined_helper"


def test_a_finding_quotes_the_new_name():
    put(host("long_hold"), "debug/whole")
    capture(stripped("long_hold"))
    Path("report.json").write_text(json.dumps(report_of("capture")))

    def texts(*arguments):
        return [finding["text"] for finding in report_of(*arguments)["findings"]
                if finding["id"] == "long-holder"]

    assert "app+0x" in " ".join(texts("report.json"))
    assert "hold_lock (force.c:" in texts("--debug-dir", "debug", "report.json")[0]
    assert texts("--debug-dir", "debug", "report.json") == texts("--debug-dir", "debug", "capture")


@pytest.mark.parametrize("is_whole", [True, False])
def test_gnu_debugdata_gives_functions(is_whole):
    tool("objcopy", "--only-keep-debug", host("symbols"), "mini")
    tool("objcopy", "--strip-debug", "mini")
    tool("xz", "mini")
    if not is_whole:
        os.truncate("mini.xz", os.path.getsize("mini.xz") // 2)
    path = stripped("symbols")
    tool("objcopy", "--add-section", ".gnu_debugdata=mini.xz", path)
    assert functions(trace([path]).report["stacks"][0])[:2] == (
        ["static_caller", "main"] if is_whole else [None, None])
