"""`xfail`, many candidates for one case, and the shares in a report."""

import json
from xml.etree import ElementTree

import pytest

from app.suites import reports
from app.suites.files import SuiteFileError, read_suite
from tests.support import RELU, kverify, relu, written

WRONG = f"{RELU} out[0] += 1;"


def run(server, tmp_path, *cases, **head):
    written(tmp_path, {"suite.json": json.dumps({"cases": cases, **head})})
    ended = kverify(
        "run", "suite.json", "--server", server.url, "--junit", "out.xml", "--json", "out.json", cwd=tmp_path
    )
    tests = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    return ended, [(each.tag, each.get("message")) for test in tests for each in test]


@pytest.mark.slow
def test_an_expected_failure_passes_the_suite_and_stops_nothing(server, tmp_path):
    cases = [relu(WRONG, xfail="loses the first"), *(relu(shape=[size], labels={"xfail": "no"}) for size in (1, 2, 3))]
    ended, junit = run(server, tmp_path, *cases, fail_fast=True)
    assert (ended.returncode, junit) == (0, [("skipped", "it failed as expected: loses the first")])
    assert "right: 3 of 4 (75.0%)\nPASSED  suite: 3 passed, 1 failed as expected" in ended.stdout
    assert server.post("/suites?gate=true", json={"cases": cases}).status_code == 200


@pytest.mark.slow
def test_an_unexpected_pass_fails_it_and_no_verdict_is_never_expected(server, tmp_path):
    ended, junit = run(server, tmp_path, relu(xfail="loses the first"))
    assert (ended.returncode, junit) == (1, [("failure", "it passed, but was expected to fail: loses the first")])
    assert "FAILED  suite: 1 passed unexpectedly" in ended.stdout
    ended, junit = run(server, tmp_path, {"op": "sigmoid", "shape": [99], "tolerance": {"atol": 9}, "xfail": "why"})
    assert (ended.returncode, junit[0][0]) == (2, "error")


def test_xfail_needs_a_reason(tmp_path):
    written(tmp_path, {"suite.yaml": "cases:\n  - op: relu\n    xfail: true\n"})
    with pytest.raises(SuiteFileError, match=r"suite\.yaml:3:5: cases\[0\]\.xfail: expected the reason why it fails"):
        read_suite(tmp_path / "suite.yaml")


def test_a_wildcard_makes_a_case_of_each_candidate(tmp_path):
    suite = "cases:\n  - reference: {file: task.py}\n    kernel: {file: 'tries/*/*.py'}\n"
    files = {"task.py": "def get_inputs(): pass", "tries/a/k.py": "class ModelNew: pass", "tries/b/k.py": "def ("}
    cases = read_suite(written(tmp_path, files | {"suite.yaml": suite}) / "suite.yaml").cases
    assert [each.name for each in cases] == ["task.py tries/a/k.py", "task.py tries/b/k.py"]
    assert {each.request[holder]["language"] for each in cases for holder in ("kernel", "reference")} == {"torch"}
    with pytest.raises(SuiteFileError, match=r"cases\[0\]\.kernel\.file: no file matches"):
        read_suite(written(tmp_path, {"suite.yaml": suite.replace("tries", "absent")}) / "suite.yaml")


def test_only_a_right_kernel_counts_as_faster():
    timed = [(True, {"speedup": 1.5}), (True, {"speedup": 0.9}), (True, None), (False, {"speedup": 9})]
    cases = [{"passed": passed, "timing": timing} for passed, timing in timed]
    assert reports.shares({"cases": cases}) == {"right": 0.75, "right_and_faster": 0.25}
    assert reports.shares({"cases": cases[2:]}) == {"right": 0.5, "right_and_faster": None}
