"""No report keeps an argument other than a script's name, unless it is asked to."""
import gzip
import json
import shutil
import sys
from pathlib import Path

import pytest

from attaching import assert_sees_three_waits, attach, force_waits
from harness import HEAPJAM, LIBRARY, host, program, run, started, trace, waits_in
from launching import heapjam_run

SECRET = "--password=hunter2"
LOGS = ["r.txt", "r.json", "r.html", "r.folded", "r.pb.gz", "r.prom"]


def files_with_secret():
    def content(path):
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return {path.name for path in Path().iterdir() if b"hunter2" in content(path)}


def command_in(report):
    return report["processes"][0]["command"]


@pytest.mark.parametrize("log", LOGS)
def test_a_preload_keeps_none_in_any_format(log):
    result = run([host("forced"), 3, 0, SECRET], preload=[LIBRARY],
                 env={"HEAPJAM_LOG": log, "HEAPJAM_CAPTURE": "capture"})
    assert "3 waits" in result.stderr and "hunter2" not in result.stderr
    assert Path(log).exists() and files_with_secret() == set()


@pytest.mark.parametrize("asks", [[], ["--arguments"]])
def test_run_keeps_them_only_if_asked(asks):
    logs = [word for log in LOGS for word in ("-o", log)]
    result = heapjam_run(*asks, *logs, "--capture", "capture", host("forced"), 3, 0, SECRET)
    assert waits_in(result.report, "wait_in_malloc") == 3
    if asks:
        assert command_in(result.report)[1:] == ["3", "0", SECRET]
    else:
        assert files_with_secret() == set() and "hunter2" not in result.stderr


@pytest.mark.parametrize("setting, kept", [("1", [SECRET]), ("0", []), ("", [])])
def test_the_variable_asks_for_them(setting, kept):
    env = {"HEAPJAM_ARGUMENTS": setting}
    assert command_in(trace([host("on_demand"), SECRET], env=env, stdin="w").report)[1:] == kept
    assert command_in(heapjam_run("true", SECRET, env=env).report)[1:] == kept


@pytest.mark.parametrize("asks, kept", [([], []), (["--arguments"], [SECRET])])
def test_attach_keeps_them_only_if_asked(asks, kept):
    with started([host("on_demand"), SECRET]) as process:
        force_waits(process, 1)
        # The first report is the command's own, as the host makes no call.
        assert command_in(attach(process.pid, *asks).report)[1:] == kept
        report = assert_sees_three_waits(process, process.pid, *asks, "--capture", "capture")
    assert command_in(report)[1:] == kept and bool(files_with_secret()) == bool(kept)


@pytest.mark.parametrize("asks, kept", [([], []), (["--arguments"], [SECRET])])
def test_tune_keeps_them_only_if_asked(asks, kept):
    result = run([HEAPJAM, "tune", *asks, "--format", "json", "--", host("forced"), 0, 0, SECRET])
    assert json.loads(result.stdout)["command"][3:] == kept, result.stderr


@pytest.mark.parametrize("words, kept", [
    (["job.py", SECRET], ["job.py"]),
    (["-u", "-W", "ignore", "job.py", "hunter2"], ["job.py"]),
    (["-m", "job", "hunter2"], ["job"]),
    (["-mjob", "hunter2"], []),
    (["-Bmjob", "--url", "https://me:hunter2@example.org/a.js"], []),
    (["--check-hash-based-pycs", "never", "job.py", "hunter2.py"], ["job.py"]),
    (["-c", "import job", "hunter2"], []),
    (["-Bc", "import job # hunter2", "hunter2.py"], []),
    (["-", "hunter2"], []),
], ids=" ".join)
def test_an_interpreter_keeps_only_its_script(words, kept):
    Path("job.py").write_text("import threading; threading.Thread().start()")
    report = trace([sys.executable, *words], stdin="import job",
                   env={"PYTHONDONTWRITEBYTECODE": 1}).report
    assert command_in(report)[1:] == kept
    assert report["processes"][0]["script"] == (kept[0] if kept else None)


@pytest.mark.parametrize("rest", [SECRET, "--db pg://me:hunter2@example.org/forced"])
def test_a_process_title_keeps_only_its_first_word(rest):
    command = [program("bash"), "-c", f'exec -a "worker: {rest}" "$0" 1', host("forced")]
    report = heapjam_run(*command).report
    assert command_in(report) == ["worker:"] and waits_in(report, "wait_in_malloc") == 1


def test_a_title_that_is_also_the_name_of_its_threads():
    path = shutil.copy(host("on_demand"), "./w -phunter2")
    with started([path]) as process:
        Path(path).unlink()
        force_waits(process, 1)
        result = attach(process.pid, "-o", "%e.log")
        assert "attached to w (" in result.stderr and Path("w.log").exists()
        report = assert_sees_three_waits(process, process.pid)
    assert "w" in [thread["name"] for thread in report["threads"]]


@pytest.mark.parametrize("words", ["java --module=app/Main hunter2", "php -- hunter2",
                                   "php --file=job.php hunter2", "php -fjob.php hunter2"])
def test_other_interpreters_arguments_are_not_taken_for_scripts(words):
    name, *rest = words.split()
    report = trace([shutil.copy(host("on_demand"), f"./{name}"), *rest], stdin="w").report
    assert command_in(report) == [f"./{name}"] and waits_in(report, "wait_here") == 1
