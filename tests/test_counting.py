"""scripts/count-tests shows every skip's reason and every failure, from real runs of ctest."""
import shlex
import sys
from pathlib import Path

import pytest

from building import tool
from harness import SOURCE, run

PYTEST_CASES = """
import pytest
def test_one(): pass
def test_two(): pass
def test_three(): pytest.skip("no such tool")
"""


def pytest_suite(source, name="test_made"):
    Path("test_made.py").write_text(source)
    return name, f"{sys.executable} -B -m pytest test_made.py --junitxml={name}.xml"


def cmocka_suite(middle, ending=""):
    """Three cases, of which the first and the last pass."""
    Path("made.c").write_text(f"""
        #include <stdlib.h>
        #include "tests/unit/unit.h"
        TEST(first) {{}}
        TEST(middle) {{ {middle}; }}
        TEST(last) {{}}
        int main(void) {{
            const struct CMUnitTest tests[] = {{
                cmocka_unit_test(first), cmocka_unit_test(middle), cmocka_unit_test(last)}};
            int failures = cmocka_run_group_tests(tests, NULL, NULL);
            {ending};
            return failures;
        }}""")
    if run(["pkg-config", "--exists", "cmocka"]).status != 0:
        pytest.skip("cmocka is not installed")
    tool("gcc", f"-I{SOURCE}", "made.c", "-lcmocka", "-o", "made")
    return "made_test-asan", "./made"


def count(*suites, expected_skips=None):
    """Runs (name, command) pairs under ctest. Returns the status and lines of the count."""
    Path("CTestTestfile.cmake").write_text("".join(
        f"add_test({name} {' '.join(f'[[{word}]]' for word in shlex.split(command))})\n"
        f"set_tests_properties({name} PROPERTIES SKIP_RETURN_CODE 77)\n"
        for name, command in suites))
    run(["ctest", "--output-junit", "ctest.xml"])
    Path("expected").write_text(f"# A comment\n\n{expected_skips}\n")
    result = run([SOURCE / "scripts/count-tests", ".", *(["expected"] if expected_skips else [])])
    return result.status, result.stdout.splitlines()


def test_cases_are_counted_and_each_skip_has_its_reason():
    status, lines = count(pytest_suite(PYTEST_CASES), cmocka_suite('SKIP("no vDSO")'),
                          ("other_test-tsan", "sh -c 'echo no runtime; exit 77'"), ("fuzz", "true"))
    assert status == 0
    assert lines == ["Skipped (1): no such tool", "    test_made::test_three",
                     "Skipped (1): no vDSO", "    made_test-asan::middle",
                     "Skipped (1): no runtime", "    other_test-tsan",
                     "5 passed, 0 failed, 3 skipped"]


def test_many_skips_for_one_reason_are_cut_short_but_failures_are_not():
    _, lines = count(pytest_suite(
        "import pytest\n@pytest.mark.parametrize('i', range(10))\n"
        "def test_it(i): pytest.skip('no such tool') if i < 5 else pytest.fail()"))
    names = [f"    test_made::test_it[{i}]" for i in range(10)]
    assert lines == ["Skipped (5): no such tool", *names[:3], "    and 2 more",
                     "Failed (5)", *names[5:], "0 passed, 5 failed, 5 skipped"]


@pytest.mark.parametrize("listed, status, last", [
    ("no such tool", 0, "2 passed, 0 failed, 1 skipped"),
    ("no such", 1, "2 passed, 1 failed, 0 skipped"),
])
@pytest.mark.parametrize("name", ["test_made", "glibc-2.28"])
def test_only_a_listed_skip_is_allowed(listed, status, last, name):
    actual, lines = count(pytest_suite(PYTEST_CASES, name), expected_skips=listed)
    assert (actual, lines[-1]) == (status, last)
    assert "no such tool" in lines[0]


def test_a_skip_without_a_reason_is_never_expected():
    assert count(cmocka_suite("skip()"), expected_skips="anything")[0] == 1


@pytest.mark.parametrize("middle, ending, last", [
    ("fail()", "", "2 passed, 1 failed, 0 skipped"),
    ("_Exit(0)", "", "1 passed, 2 failed, 0 skipped"),
    ("", "failures = 66", "3 passed, 1 failed, 0 skipped"),
])
def test_a_cmocka_suite_fails_however_it_goes_wrong(middle, ending, last):
    status, lines = count(cmocka_suite(middle, ending))
    assert (status, lines[-1]) == (1, last)


@pytest.mark.parametrize("source", ["def test_it(): assert False", "def test_it(no_fixture): pass",
                                    "import no_module", "import os; os._exit(0)", ""])
def test_a_pytest_suite_fails_however_it_goes_wrong(source):
    status, lines = count(pytest_suite(source))
    assert (status, lines[-1]) == (1, "0 passed, 1 failed, 0 skipped")


@pytest.mark.parametrize("suite", [("gone_test", "./gone"), ("mute_test", "true"),
                                   ("fuzz", "false")])
def test_a_suite_that_is_missing_or_silent_or_fails_is_a_failure(suite):
    status, lines = count(suite)
    assert (status, lines[-1]) == (1, "0 passed, 1 failed, 0 skipped")


def test_a_run_of_nothing_fails():
    assert count()[0] == 1
