"""The prometheus format, checked with promtool."""
import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import LIBRARY, SOURCE, finish, host, program, report_of, run, wait_until
from phases import CAPTURE, following, live_host, tell
from reports import (BLIND, MIB, SECOND, UNSAFE, costly_kernel, cpu, heapjam, sampled, stack,
                     write_hostile_report, write_report)


def series(text):
    """Each series with its value. None may have a timestamp, or stand twice."""
    lines = [re.fullmatch(r"(\w+\{.*\}) ([\d.]+)", line).groups()
             for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(lines)) == len(lines)
    return {name: float(value) for name, value in lines}


def checked(text):
    result = run([program("promtool"), "check", "metrics"], stdin=text)
    assert result.status == 0, result.stdout + result.stderr
    return series(text)


def metrics_of(*files):
    return checked(heapjam("report", "--format", "prometheus", *files))


def total(metrics, name, label=""):
    [*values] = (value for key, value in metrics.items()
                 if key.startswith(f"heapjam_{name}{{") and label in key)
    assert values
    return sum(values)


def test_figures_are_those_of_the_report():
    with live_host() as live:
        tell(live, "a 3 1")
        tell(live, "b 2 20")
        tell(live, "s")
        metrics, report = metrics_of(CAPTURE), report_of(CAPTURE)
    assert total(metrics, "lock_waits_total", 'operation="malloc"') == 3
    assert total(metrics, "lock_waits_total", 'operation="free"') == 2
    assert total(metrics, "lock_wait_seconds_total") == pytest.approx(
        report["totals"]["wait_ns"] / 1e9)
    assert total(metrics, "lock_wait_duration_seconds_bucket", 'le="+Inf"') == 5
    assert total(metrics, "lock_wait_duration_seconds_bucket", 'le="0.016777216"') <= 3
    assert total(metrics, "unfinished_waits") == total(metrics, "running") == 1
    assert total(metrics, "coverage", 'level="full"') == 1
    assert all(f'program="phases",pid="{live.pid}"' in name for name in metrics)


def test_series_do_not_depend_on_what_happened():
    many = [stack(f"site{i} main", 1, operation=f"operation{i}") for i in range(500)]
    idle = metrics_of(write_report("idle.json", []))
    busy = metrics_of(write_report("busy.json", many, unattributed=7, **costly_kernel()))
    assert idle.keys() == busy.keys() and len(busy) < 200
    assert total(busy, "lock_waits_total") == 507
    assert total(busy, "kernel_calls_total", 'call="madvise"') == 900
    assert total(busy, "kernel_measured") == 1 and total(idle, "kernel_measured") == 0


def test_unseen_allocator_shows_in_the_coverage():
    metrics = metrics_of(write_report("blind.json", [], allocator=BLIND))
    assert total(metrics, "coverage") == total(metrics, "coverage", 'level="none"') == 1


def test_hostile_names_stored_files_and_merges_are_valid():
    stored = sorted((SOURCE / "tests" / "data").glob("version-*"))
    for files in [write_hostile_report("hostile.json")], stored, *([file] for file in stored):
        text = heapjam("report", "-f", "prometheus", *files)
        assert checked(text) and not UNSAFE.search(text)


def test_library_writes_it_and_replaces_its_own():
    for _ in range(2):
        run([host("forced")], preload=[LIBRARY], env={"HEAPJAM_LOG": "app.prom"})
    assert os.listdir() == ["app.prom"]
    assert total(checked(Path("app.prom").read_text()), "lock_waits_total") > 0


def test_every_replaces_one_whole_file_whose_counters_never_fall():
    Path("textfiles").mkdir()
    file, seen = Path("textfiles/app.prom"), []

    def has_grown():
        assert [name for name in os.listdir("textfiles") if name.endswith(".prom")] == [file.name]
        seen.append(series(file.read_text()))
        return total(seen[-1], "lock_waits_total") == 305

    with live_host() as live:
        tell(live, "a 5 0")
        with following("--every", 0.005, "-o", file, umask=0o022) as reporter:
            assert total(checked(file.read_text()), "lock_waits_total") == 5
            tell(live, "b 300 3", answers=False)
            wait_until(has_grown)
            reporter.send_signal(signal.SIGTERM)
            assert finish(reporter).status == 0
    for earlier, later in zip(seen, seen[1:]):
        assert earlier.keys() == later.keys()
        assert all(later[name] >= earlier[name] for name in later if "unfinished" not in name)
    assert os.listdir("textfiles") == [file.name] and file.stat().st_mode & 0o777 == 0o644


def costs_of(path):
    metrics = metrics_of(path)
    return [total(metrics, "cost_seconds_total", f'cost="{cost}"')
            for cost in ("lock_waits", "kernel", "own_work")]


def test_each_cost_is_a_counter_that_a_growing_heap_does_not_lower():
    fields = {**costly_kernel(), **cpu(sampled("parse main", 100), locking_ns=SECOND // 10,
                                       system_ns=SECOND // 20)}
    waits = [stack("work main", 10, 2 * SECOND)]
    assert costs_of(write_report("now.json", waits, **fields)) == pytest.approx([2, 0.4, 0.25])
    fields["kernel"]["peak_resident_bytes"] = 800 * MIB
    assert costs_of(write_report("later.json", waits, **fields)) == pytest.approx([2, 0.4, 0.25])
    assert report_of("later.json")["kernel"]["cost_ns"] < report_of("now.json")["kernel"]["cost_ns"]


def test_the_documented_alert_fires_for_a_costly_allocator_alone():
    [rules] = re.findall(r"```yaml\n(.*?)```", (SOURCE / "docs/production.md").read_text(), re.S)
    Path("rules.yml").write_text(rules)
    inputs = [{"series": f'{name}program="{each}"}}', "values": f"0+{step}x40"}
              for each, cost, cpu_time in (("costly", 15, 60), ("cheap", 15, 600), ("idle", 0.3, 1))
              for name, step in (('heapjam_cost_seconds_total{cost="kernel",', cost),
                                 ('heapjam_cost_seconds_total{cost="own_work",', cost),
                                 ("heapjam_cpu_seconds_total{", cpu_time))]
    Path("test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [{
        "interval": "1m", "input_series": inputs, "promql_expr_test": [{
            "expr": 'sum by (program) (ALERTS{alertstate="firing"})', "eval_time": "30m",
            "exp_samples": [{"labels": '{program="costly"}', "value": 1}]}]}]}))
    for words in ["check", "rules", "rules.yml"], ["test", "rules", "test.yml"]:
        result = run([program("promtool"), *words])
        assert result.status == 0, result.stdout + result.stderr
