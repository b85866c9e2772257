"""Which results are one case, which run is another's base, and how lists are filtered."""

import json
import uuid

import pytest

from tests.support import HANG, RELU, relu


def cell(server, run):
    (only,) = server.get(f"/results/overview?label=run={run}").json()["grid"]
    return only["counts"]


def test_each_own_reference_has_its_own_case(server):
    labels = {"run": str(uuid.uuid4())}
    doubled, right, respaced = (
        server.verify(
            relu(op=None, reference={"source": f"def reference(x): {body}"}, special_values=False, labels=labels)
        )
        for body in ("return 2 * x", "return x * (x > 0)", "\r\n  return x  * (x > 0)")
    )
    assert doubled["case"] != right["case"] == respaced["case"]
    assert cell(server, labels["run"]) == {"failed": 1, "passed": 1}


def test_a_replay_is_marked_and_leaves_its_case_broken(server):
    labels = {"run": str(uuid.uuid4())}
    passed, broken = (server.verify(relu(body, labels=labels)) for body in (RELU, ""))
    replay = server.post(f"/results/{passed['id']}/replay").json()
    assert (replay["passed"], replay["replay_of"], replay["case"]) == (True, passed["id"], broken["case"])
    assert cell(server, labels["run"]) == {"failed": 1}
    assert server.get(f"/results?case={broken['case']}&replays=false").json()["items"][0]["id"] == broken["id"]


def test_the_default_base_is_the_main_branchs_latest_complete_earlier_run(server):
    name = str(uuid.uuid4())

    def run(branch, case=None):
        suite = {"name": name, "labels": {"branch": branch}, "cases": [case or relu(shape=[2])]}
        return server.post(f"/suites?wait={case is None}", json=suite).json()["id"]

    def base(head):
        return server.get(f"/suites/{head}/bases").json()["default"]

    oldest, second, main, cancelled = run("fix"), run("fix"), run("main"), run("main", HANG)
    server.post(f"/suites/{cancelled}/cancel")
    *_, head = [run("fix") for _ in range(52)]
    run("main")
    assert [base(each) for each in (oldest, second, head)] == [None, oldest, main]
    assert server.get(f"/suites/{head}/compare?base=branch=main").json()["base"]["id"] == main
    bases = server.get(f"/suites/{head}/bases").json()
    assert (bases["items"][-1]["id"], len(bases["items"])) == (main, 51)
    assert server.get(f"/suites/{oldest}/bases").json() == {"items": [], "default": None}
    assert server.get("/suites/absent/bases").status_code == 404


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"op": "ELU"}, True),
        ({"op": "r%u"}, False),
        ({"dtype": "loat3"}, True),
        ({"dtype": "fp16"}, False),
        ({"label": "BRANCH=tail"}, True),
        ({"label": "fix/ta"}, True),
        ({"label": "branch=main"}, False),
    ],
)
def test_filters_match_parts_on_request(server, filters, found):
    result = server.verify(relu(labels={"branch": "Fix/Tail", "run": (run := str(uuid.uuid4()))}))
    for parts, expected in ((True, [result["id"]] * found), (False, [])):
        page = server.get("/results", params=[*filters.items(), ("label", f"run={run}"), ("parts", parts)]).json()
        assert [each["id"] for each in page["items"]] == expected


def test_a_forms_blank_parts_are_left_out_but_an_empty_kernel_is_not(server):
    spec = {"spec": ("spec.json", json.dumps({"op": "relu", "shape": [3]}))}
    blanks = dict.fromkeys(("source", "reference", "inputs", "expected"), "")
    assert server.post("/verify", files=spec, data=blanks).json()["passed"]
    for empty in ({"files": spec, "data": {"source": ""}}, {"files": spec | {"source": ("kernel.c", b"")}}):
        reply = server.post("/verify", **empty)
        assert (reply.status_code, "source" in reply.json()["detail"]) == (422, True)


def test_tuning_says_how_many_combinations_it_never_tried(server):
    tune = {"tune": {"A": [1, 2, 3], "B": [1, 2]}}
    for limit, why in (({"budget": 1}, "a `budget` of 1"), ({"restrictions": ["A + B == 2"]}, "`restrictions`")):
        summary = server.verify(relu(shape=[3], **tune, **limit))["summary"]
        assert f"1 of 1 candidates passed, and 5 of the 6 combinations went untried, under {why};" in summary
