"""Adds `--kverify-server`, and shows a failed test the diagnoses that it met. pytest loads this in every project."""

from collections.abc import Generator
from typing import Any

import pytest

from kverify import observing
from kverify.errors import CheckError

_MOST_SHOWN = 5
_RESULTS = pytest.StashKey[list[Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "the service that verifies kernels; default: KVERIFY_SERVER, or else a private one on this machine"
    parser.getgroup("kverify").addoption("--kverify-server", metavar="URL", help=text)


def pytest_configure(config: pytest.Config) -> None:
    if server := config.getoption("kverify_server"):
        patch = pytest.MonkeyPatch()
        patch.setenv("KVERIFY_SERVER", server)
        config.add_cleanup(patch.undo)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    results = item.stash[_RESULTS] = []
    observing.observers.append(results.append)
    yield
    observing.observers.remove(results.append)
    results.clear()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed:
        raised = call.excinfo and call.excinfo.value
        shown = raised.result if isinstance(raised, CheckError) else None
        unseen = [each for each in item.stash.get(_RESULTS, []) if not each.passed and each is not shown]
        report.sections += [("kverify", str(each)) for each in unseen[-_MOST_SHOWN:]]
