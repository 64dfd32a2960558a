"""heapjam run: its report, its settings, its gate and its own failures."""
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import (CPU, HEAPJAM, LIBRARY, LOADER, allocator_file, finish, host, program,
                     read_json, report_of, run, stacks_through, started, wait_until, waits_in)
from launching import (compiled, copy_heapjam, heapjam_run, needs_root, program_of_32_bits, script,
                       static_program)

AS_NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


@pytest.fixture
def public_folder(monkeypatch):
    """Works in a folder that any user may use, with heapjam and two hosts in it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        shutil.copy(host("forced"), folder)
        shutil.copy(host("run_subject"), folder)
        yield copy_heapjam(folder).parent


def test_default_log_names_the_waiting_line():
    result = run([HEAPJAM, "run", host("forced"), 7])
    assert result.status == 0
    assert '"count": 7' in result.stdout
    (log,) = Path().iterdir()
    assert re.fullmatch(r"heapjam\.forced\.\d+\.log", log.name)
    assert log.name in result.stderr
    assert "7 waits" in result.stderr
    assert re.search(r"7 waits.*wait_in_malloc +forced\.c:\d+", log.read_text(), re.DOTALL)


def test_tree_gets_one_summary_and_one_log():
    result = heapjam_run("sh", "-c", '"$0" 2 & "$0" 3; wait; exec "$0" 4', host("forced"))
    assert waits_in(result.report, "wait_in_malloc") == 9
    assert len(result.report["processes"]) == 3
    assert result.stderr.count("for allocator locks took") == 1
    assert os.listdir() == ["run.json"]


def test_short_command_gets_two_lines_and_no_default_log():
    result = run([HEAPJAM, "run", "true"])
    assert result.status == 0
    assert ", glibc 2." in result.stderr and result.stderr.count("\n") == 2
    assert os.listdir() == []
    assert run([HEAPJAM, "run", "--quiet", "true"]).stderr == ""


def test_named_log_of_a_command_without_threads_can_be_read_back():
    heapjam_run("--arguments", "true", "")
    assert report_of("run.json")["processes"][0]["command"] == ["true", ""]


def test_private_folder_is_removed():
    result = heapjam_run("sh", "-c", '"$0" >&2; echo "$HEAPJAM_CAPTURE"', host("forced"))
    assert result.report["totals"]["count"] >= 7
    folder = Path(result.stdout).parent.parent
    assert folder.name.startswith("heapjam-") and not folder.exists()


def test_library_comes_first_and_once_and_the_rest_is_kept():
    result = heapjam_run("printenv", "LD_PRELOAD", env={"LD_PRELOAD": f"libm.so.6:{LIBRARY}"})
    assert result.stdout.split() == [str(LIBRARY), "libm.so.6"]


@pytest.mark.parametrize("name", ["jemalloc", "tcmalloc"])
@pytest.mark.parametrize("by_path", [False, True])
def test_allocator_is_preloaded(name, by_path):
    path = allocator_file(name)
    report = heapjam_run("--allocator", path if by_path else name, host("forced")).report
    assert report["allocator"]["name"] == name
    assert waits_in(report, "wait_in_malloc") == 7


def test_release_stack_is_chosen():
    assert heapjam_run("--release-stack", host("forced")).report["release_stack"] is True
    assert not heapjam_run(host("forced")).report.get("release_stack")


@pytest.mark.parametrize("name", ["two words", "a:b", "100%p", "$LIB"])
def test_any_path_may_hold_awkward_characters(name):
    heapjam = copy_heapjam(name)
    forced = shutil.copy(host("forced"), heapjam.with_name(name))
    allocator = shutil.copy(allocator_file("jemalloc"), heapjam.with_name(f"{name}.so"))
    pattern = name.replace("%", "%%")
    result = run([heapjam, "run", "--allocator", allocator, "--log", f"{pattern}/%e.json",
                  "--capture", f"{pattern}/%e.capture", forced], env={"TMPDIR": heapjam.parent})
    assert result.status == 0, result.stderr
    for report in read_json(f"{name}/{name}.json"), report_of(f"{name}/{name}.capture"):
        assert report["allocator"]["name"] == "jemalloc"
        assert waits_in(report, "wait_in_malloc") == 7


def test_variables_are_defaults_and_options_overrule_them():
    env = {"HEAPJAM_LOG": "from-variable", "HEAPJAM_FORMAT": " JSON ", "HEAPJAM_DEPTH": "1",
           "HEAPJAM_QUIET": "1", "HEAPJAM_CAPTURE": "kept", "HEAPJAM_SORT": "wait"}
    assert run([HEAPJAM, "run", host("forced")], env=env).stderr == ""
    report = read_json("from-variable")
    assert len(stacks_through(report, "wait_in_malloc")[0]["frames"]) == 1
    assert report["sort"] == "wait"
    assert waits_in(report_of("kept"), "wait_in_malloc") == 7

    report = heapjam_run("--depth", 2, "--sort", "count", host("forced"), env=env).report
    assert len(stacks_through(report, "wait_in_malloc")[0]["frames"]) == 2
    assert report["sort"] == "count"


def test_unwind_reaches_the_library():
    assert heapjam_run("--unwind", "FP", "printenv", "HEAPJAM_UNWIND").stdout == "fp\n"


def test_top_limits_the_summary_and_a_text_log():
    both = '"$0"; "$1" linger </dev/null'
    for top, shown in (1, False), (2, True):
        result = run([HEAPJAM, "run", "--top", top, "-o", "log", "sh", "-c", both, host("forced"),
                      host("run_subject")])
        assert ("\n#2 " in result.stderr) == shown
        assert ("\n#2 " in Path("log").read_text()) == shown


@pytest.mark.parametrize("name", ["TOP", "FORMAT", "SORT", "DEPTH", "UNWIND", "QUIET", "CAPTURE"])
def test_bad_variable_gets_one_line_for_the_whole_tree(name):
    result = heapjam_run("sh", "-c", '"$0"; "$0"', host("forced"), env={f"HEAPJAM_{name}": "%x"})
    assert result.stderr.count(f"HEAPJAM_{name}=%x is not valid") == 1
    assert waits_in(result.report, "wait_in_malloc") == 14


def test_log_can_be_off_or_on_stdout():
    assert "7 waits" in run([HEAPJAM, "run", "--log", "OFF", host("forced")]).stderr
    result = run([HEAPJAM, "run", "--log", "/dev/stdout", "--format", "folded", host("forced")])
    assert "wait_often;wait_in_malloc" in result.stdout
    assert os.listdir() == []


def test_link_in_the_logs_place_is_not_followed():
    Path("precious").write_text("mine")
    Path("log.json").symlink_to("precious")
    assert run([HEAPJAM, "run", "--log", "log.json", host("forced")]).status == 0
    assert Path("precious").read_text() == "mine"
    assert waits_in(read_json(*Path().glob("log.*.json")), "wait_in_malloc") == 7


def test_each_process_keeps_its_own_capture():
    heapjam_run("--capture", "kept.capture", "sh", "-c", '"$0" 2; "$0" 3', host("forced"))
    kept = list(Path().glob("kept*.capture"))
    assert not any(path.is_symlink() for path in kept)
    assert sorted(waits_in(report_of(path), "wait_in_malloc") for path in kept) == [2, 3]


def test_kept_capture_can_be_read_while_the_command_runs():
    with started([HEAPJAM, "run", "--capture", "live", host("run_subject"), "linger"]) as process:
        assert process.stdout.readline().startswith("ready")
        wait_until(Path("live").exists)
        assert report_of("live")["processes"][0]["ending"] == "running"
        assert finish(process).status == 0
    assert waits_in(report_of("live"), "wait_thrice") == 3


def test_log_that_fails_late_leaves_the_captures():
    Path("folder").mkdir()
    result = run([HEAPJAM, "run", "-o", "folder/log", "sh", "-c", 'rmdir folder; "$0"',
                  host("forced")])
    assert result.status == 125
    left = Path(re.search(r"captures are left in (\S+),", result.stderr)[1])
    report = report_of(*left.iterdir())
    shutil.rmtree(left.parent)
    assert waits_in(report, "wait_in_malloc") == 7


@pytest.mark.parametrize("words, complaint", [
    (["--nonsense"], "--nonsense"),
    (["--format", "xml"], "pprof"),
    (["--depth", "257"], "256"),
    (["--fail-above", "-1"], "--fail-above"),
    (["--log", "100%"], "%p"),
    (["--log", "missing/log"], "missing/log"),
    (["--log", "."], "directory"),
    (["--capture", "missing/capture"], "missing/capture"),
    (["--allocator", "nonesuch"], "jemalloc, tcmalloc"),
    (["--allocator", "./missing.so"], "missing.so"),
    (["--allocator", __file__], f"not an {CPU.replace('_', '-')} shared library"),
])
def test_own_failure_is_125_and_runs_nothing(words, complaint):
    result = run([HEAPJAM, "run", *words, "--", "echo", "ran"])
    assert (result.status, result.stdout) == (125, "")
    assert complaint in result.stderr


def test_missing_library_is_125():
    Path("bin").mkdir()
    result = heapjam_run("true", heapjam=shutil.copy(HEAPJAM, "bin"), status=125)
    assert "libheapjam.so is neither in" in result.stderr


def test_command_that_cannot_run_is_126_or_127():
    Path("data").write_text("")
    assert "Permission denied" in heapjam_run("./data", status=126).stderr
    assert "'nonesuch'" in heapjam_run("nonesuch", status=127).stderr
    assert "interpreter" in heapjam_run(script("s", "", "/nonesuch"), status=127).stderr


def test_gate_fails_only_above_its_limit():
    waiting = [host("forced"), 5, 20]
    assert "above the limit" in heapjam_run("--fail-above", 0.001, *waiting, status=124).stderr
    heapjam_run("--fail-above", 1.5, *waiting, status=0)
    heapjam_run("--fail-above", 0, "sh", "-c", '"$0"; exit 3', host("forced"), status=3)


def test_gate_says_when_it_had_nothing_to_judge():
    result = heapjam_run("--quiet", "--fail-above", 1, "env", "-i", host("forced"))
    assert "passes only because" in result.stderr


def test_gate_fails_under_an_allocator_that_cannot_be_seen():
    result = heapjam_run("--fail-above", 100, "--allocator", allocator_file("tbbmalloc"),
                         host("churn"), 2, 10, status=125)
    assert "could not be seen" in result.stderr


def test_a_capture_without_room_is_reported_and_fails_the_gate():
    limited = ["sh", "-c", '"$0" 2; ulimit -f 100; "$0" 3', host("forced")]
    result = heapjam_run("--quiet", "--fail-above", 100, *limited, status=125)
    assert "found no room" in result.stderr
    assert result.report["allocator"]["coverage"] == "partial"
    assert waits_in(result.report, "wait_in_malloc") == 2


@needs_root
def test_small_shared_memory_is_not_used():
    isolated = [program("unshare"), "--mount", "sh", "-ec"]
    mount = "mount -t tmpfs -o size=1m none /dev/shm"
    if run([*isolated, mount]).status != 0:
        pytest.skip("cannot mount in a namespace of our own")
    Path("100%").mkdir()
    result = run([*isolated, f'{mount}; "$0" run "$1"', HEAPJAM, host("forced")],
                 env={"TMPDIR": Path("100%").resolve()})
    assert "7 waits" in result.stderr


@pytest.mark.parametrize("through", [None, "{}", "/usr/bin/env {}"])
def test_static_program_runs_and_is_explained(through):
    command = script("s", "", through.format(static_program())) if through else static_program()
    result = heapjam_run(command)
    assert result.stdout == "ran\n"
    assert result.stderr.count("statically linked") == 1
    assert ("its interpreter" in result.stderr) == bool(through)
    assert result.report["allocator"]["coverage"] == "none"
    heapjam_run("--fail-above", 100, command, status=125)


def test_loader_is_not_taken_for_a_static_program():
    result = heapjam_run("--fail-above", 100, LOADER, host("forced"))
    assert waits_in(result.report, "wait_in_malloc") == 7


def test_32_bit_program_is_explained():
    assert "is a 32-bit program" in run([HEAPJAM, "run", program_of_32_bits()]).stderr


@needs_root
def test_setuid_program_is_explained_only_where_it_changes_user(public_folder):
    if os.statvfs(public_folder).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    command = compiled("idle", "int main(void) { return 0; }")
    command.chmod(0o4755)
    assert "is setuid" not in heapjam_run(command).stderr
    os.chown(command, 65534, -1)
    command.chmod(0o4755)
    assert "is setuid" in heapjam_run("--fail-above", 1, command, status=125).stderr


@needs_root
def test_ordinary_user_needs_no_privilege(public_folder):
    result = heapjam_run("./forced", heapjam=public_folder / "heapjam", **AS_NOBODY)
    assert waits_in(result.report, "wait_in_malloc") == 7


@needs_root
def test_child_that_changes_user_is_still_traced(public_folder):
    result = heapjam_run("./run_subject", "become-nobody", heapjam=public_folder / "heapjam")
    assert waits_in(result.report, "wait_thrice") == 3
