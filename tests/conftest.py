"""Fixtures for the end-to-end tests. The helpers are in harness.py."""
import resource
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")


def pytest_configure():
    """Children leave no core files, and ignore no signal just because the tests run in the
    background. They inherit that, as a preexec_fn would make each start a fork() of pytest."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # An exec resets a handler.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A case with another version of an allocator among its parameters is one of `versions`."""
    from harness import VERSION_FILES
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else []
        if any(isinstance(value, str) and value in VERSION_FILES for value in parameters):
            item.add_marker("versions")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Every test starts in a folder of its own, where logs and captures land."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def public_folder(in_empty_folder, monkeypatch):
    """The test starts in a folder that every user can write to, as /tmp is."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o1777)
        monkeypatch.chdir(folder)
        yield Path(folder)


@pytest.fixture(params=["glibc", "jemalloc"])
def allocator(request):
    """Runs a test once under each of the two reference allocators."""
    return request.param


@pytest.fixture
def lone_library(tmp_path):
    """A copy of the library with no heapjam beside it."""
    from harness import LIBRARY
    (tmp_path / "lib").mkdir()
    return Path(shutil.copy(LIBRARY, tmp_path / "lib"))


@pytest.fixture
def live():
    """A running host under glibc, which waits when it is told to."""
    from phases import live_host
    with live_host() as process:
        yield process


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    from browser import opened_chromium, opened_firefox
    opened_browser = opened_chromium if request.param == "chromium" else opened_firefox
    with opened_browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def show(browser):
    """Opens a report as an HTML page, which must cause no error in the browser."""
    from reports import heapjam

    def show_report(report, *arguments, **options):
        heapjam("report", "-o", "page.html", *arguments, report)
        browser.open("page.html", **options)
        return browser
    yield show_report
    assert browser.problems() == []
