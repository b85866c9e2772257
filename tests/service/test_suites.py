import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from app.dispatch.service import running
from app.settings import Settings
from app.store import suites
from ops import SpecError
from tests.support import RELU, Server, eventually, kinds, relu

HANGING = relu("for (;;) {}", timeout_s=600)
MARKUP = "<img src=x> `a` ``b | [c](d) ]]> &amp;"


def sizes(count):
    return {"shape": [[size] for size in range(100, 100 + count)]}


def test_a_suites_cases_share_one_build(server):
    suite = {"defaults": relu(prelude=f"// {uuid.uuid4()}"), "matrix": sizes(8)}
    run = server.post("/suites?gate=true", json=suite).raise_for_status().json()
    assert (run["passed"], run["total"], run["counts"]) == (True, 8, {"passed": 8})
    assert [case["shape"] for case in run["cases"]] == suite["matrix"]["shape"]
    assert sum(not server.result(case["id"])["build"]["cached"] for case in run["cases"]) == 1
    assert server.get(f"/suites/{run['id']}", params={"since": run["revision"]}).json()["cases"] == []


@pytest.mark.slow
def test_a_long_suite_is_built_once_while_it_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr("app.dispatch.lanes._BUILD_WAIT_S", 60)  # however busy the machine is

    def results_of(suite):
        suite_id = service.submit_suite(suite)
        eventually(lambda: not suites.unfinished_jobs(service.store, suite_id))
        cases = json.loads(suites.run_json(service.store, suite_id))["cases"]
        return [json.loads(service.store.result_json(case["id"])) for case in cases]

    with running(Settings(data_dir=tmp_path, workers=2)) as service:
        passing = results_of({"defaults": relu(), "matrix": sizes(40)})
        assert [(each["status"], each["build"]["cached"]) for each in passing] == [("passed", True)] * 40
        assert list(map(kinds, results_of({"defaults": relu("no C"), "matrix": sizes(33)}))) == [["build_error"]] * 33

        invalid = [{"shape": [size]} for size in [*range(100, 140), -1]]
        with pytest.raises(SpecError, match="shape"):
            service.submit_suite({"defaults": HANGING, "cases": invalid})
        eventually(lambda: not service.dispatcher.counts().running)
        assert sum(service.store.count_by_status().values()) == 73
    assert not (tmp_path / "kernels").exists()


def test_an_inconclusive_case_is_no_pass(server):
    cases = [relu(), {"op": "sigmoid", "shape": [99], "tolerance": {"atol": 9}}]
    reply = server.post("/suites?gate=true", json={"cases": cases})
    assert (reply.status_code, reply.json()["status"], reply.json()["passed"]) == (412, "inconclusive", False)


@pytest.mark.parametrize(
    ("case", "field"),
    [
        (relu(tolerence={}), "cases[1].tolerence"),
        ({"op": "bias_add", "shape": [2, 3, 4]}, "cases[1].shape"),
        ({"op": "relu", "shape": [2], "kernel": {"file": "examples/bias_add.c"}}, "cases[1].kernel.file"),
        (relu(name="a\nb"), "cases[1].name"),
    ],
)
def test_one_invalid_case_stops_all(server, case, field):
    label = str(uuid.uuid4())
    reply = server.post("/suites", json={"labels": {"run": label}, "cases": [relu(), case]})
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field)
    assert server.get("/results", params={"label": f"run={label}"}).json()["items"] == []


def test_users_text_stays_text_in_the_reports(server):
    broken = relu(prelude=f"#error {MARKUP} \x1b\ufffe", name=MARKUP)
    run = server.post("/suites", json={"name": MARKUP, "labels": {"a": MARKUP}, "cases": [broken, relu()]}).json()
    root = ElementTree.fromstring(server.get(f"/suites/{run['id']}/junit.xml").content)
    assert (root.get("tests"), root.get("failures"), root.find(".//testcase").get("name")) == ("2", "1", MARKUP)
    assert (root.find(".//failure").get("type"), MARKUP in root.find(".//failure").text) == ("build_error", True)
    tokens = MarkdownIt().parse(server.get(f"/suites/{run['id']}/summary.md").text)
    inline = [child for token in tokens for child in token.children or []]
    assert {each.type for each in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert [each.content for each in inline].count(MARKUP) == 2


@pytest.mark.parametrize(("path", "body"), [("/verify", relu()), ("/suites", {"cases": [relu()]})])
def test_a_key_runs_its_job_once(server, path, body):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    body = body | {"labels": key}
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: server.post(path, json=body, headers=key).json(), range(4)))
    assert {(each["id"], each["passed"]) for each in answers} == {(answers[0]["id"], True)}
    assert len(server.get("/results", params={"label": "=".join(*key.items())}).json()["items"]) == 1
    other = server.post(path, json=body | {"labels": {}}, headers=key)
    assert (other.status_code, other.json()["errors"][0]["field"]) == (422, "Idempotency-Key")


@pytest.mark.slow
def test_a_large_suite_starves_no_single_job(tmp_path):
    slow = relu(f"usleep(20000); {RELU}", prelude="#include <unistd.h>")
    with Server(tmp_path, "--workers", "1", env={"KVERIFY_MAX_QUEUED": "10"}) as server:
        run = server.post("/suites?wait=false", json={"defaults": slow, "matrix": sizes(500)}).json()
        assert server.verify(relu())["passed"]
        assert server.post("/suites", json={"cases": [slow]}).status_code == 429
        cancelled = server.post(f"/suites/{run['id']}/cancel").json()
        assert (cancelled["status"], cancelled["counts"]["cancelled"] > 400) == ("cancelled", True)


def test_fail_fast_cancels_what_has_not_started(server):
    run = server.post("/suites", json={"fail_fast": True, "defaults": relu(""), "matrix": sizes(40)}).json()
    assert (run["status"], run["counts"]["cancelled"] >= 30) == ("failed", True)


def test_a_running_suite_can_be_cancelled(server):
    run = server.post("/suites?wait=false", json={"cases": [HANGING]}).json()
    eventually(lambda: server.get(f"/suites/{run['id']}").json()["status"] == "running")
    assert server.post(f"/suites/{run['id']}/cancel").json()["counts"] == {"cancelled": 1}


def test_a_case_keeps_its_history_and_runs_compare(server):
    name = str(uuid.uuid4())

    def run(branch, first, second):
        cases = [relu(first, name="first"), relu(second, name="second")]
        return server.post("/suites", json={"name": name, "labels": {"branch": branch}, "cases": cases}).json()

    runs = [run("main", RELU, ""), run("topic", "", ""), run("topic", "", RELU)]

    def changes(**query):
        comparison = server.get(f"/suites/{runs[2]['id']}/compare", params=query).json()
        return [[each["name"] for each in comparison[kind]] for kind in ("newly_failing", "fixed", "still_failing")]

    assert changes() == [[], ["second"], ["first"]]
    assert changes(base="branch=main") == changes(base=runs[0]["id"]) == [["first"], ["second"], []]
    assert server.get(f"/suites/{runs[0]['id']}/compare").status_code == 404
    replayed = server.post(f"/results/{runs[0]['cases'][0]['id']}/replay").json()
    history = server.get("/results", params={"case": replayed["case"]}).json()["items"]
    assert [each["status"] for each in history] == ["passed", "failed", "failed", "passed"]
    page = server.get("/suites", params={"name": name, "label": "branch=topic", "limit": 1}).json()
    rest = server.get("/suites", params={"name": name, "label": "branch=topic", "cursor": page["next"]}).json()
    assert [each["id"] for each in page["items"] + rest["items"]] == [runs[2]["id"], runs[1]["id"]]


def test_the_overview_counts_each_cases_latest_verdict(server):
    labels = {"run": str(uuid.uuid4())}
    for request in (relu(""), relu(), relu("", shape=[9])):
        server.verify(request | {"labels": labels})
    query = {"label": f"run={labels['run']}"}
    overview = server.get("/results/overview", params=query).json()
    assert overview["grid"] == [{"op": "relu", "dtype": "float32", "counts": {"passed": 1, "failed": 1}}]
    assert (overview["verdicts"], sum(period["passed"] for period in overview["periods"])) == (3, 1)
    assert (
        len(server.get("/results", params=query | {"status": ["failed", "error"], "dtype": "fp32"}).json()["items"])
        == 2
    )


_KEYS = st.sampled_from(["name", "group", "tags", "matrix", "labels", "kernel", "file", "shape", "files", "", "\ud800"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | _KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(["suite", "defaults", "case"]), _KEYS, _VALUES)
def test_no_field_of_a_suite_breaks_the_service(server, place, field, value):
    suite = {"defaults": {"op": "relu", "shape": [3]}, "cases": [{}]}
    {"suite": suite, "defaults": suite["defaults"], "case": suite["cases"][0]}[place][field] = value
    reply = server.post("/suites", content=json.dumps(suite), headers={"Idempotency-Key": str(uuid.uuid4())})
    assert reply.status_code == 422 or reply.json()["passed"]
