import json
import subprocess
import time
import uuid

import pytest

from tests.support import RELU, Server, eventually, kinds, relu

BUNDLED = {"op": "bias_add", "shape": [64, 100]}


def curl(*arguments):
    return subprocess.run(
        ["curl", "-sS", "--noproxy", "*", "--fail-with-body", *arguments], capture_output=True, text=True
    )


def test_a_result_has_the_contracts_fields(server):
    result = server.verify(BUNDLED | {"dtype": "FP16", "labels": {"build": 7}})
    assert (result["status"], result["passed"], result["findings"]) == ("passed", True, [])
    assert (result["dtype"], result["labels"], result["sandbox"]) == ("float16", {"build": "7"}, "on")
    assert len(result["trials"]) >= 5
    x, out = result["tensors"]["x"], result["tensors"]["out"]
    assert (x["shape"], x["nan_count"]) == ([64, 100], 0)
    assert x["min"] < -2 < 2 < x["max"]
    assert (x["mean"], x["std"]) == (pytest.approx(0, abs=0.1), pytest.approx(1, abs=0.1))
    assert out["mean"] == pytest.approx(out["reference"]["mean"], abs=1e-3)
    assert 0.4 < out["errors"]["max_ulp"] <= 0.5
    assert server.result(result["id"]) == result


def test_the_same_request_gets_the_same_seed(server):
    seed = server.verify(BUNDLED)["seed"]
    assert server.verify(BUNDLED | {"labels": {"commit": "abc"}, "dtype": "Float"})["seed"] == seed
    assert server.verify(BUNDLED | {"shape": [64, 101]})["seed"] != seed


def test_a_result_is_strict_json(server):
    reply = server.post("/verify", json=relu("for (int64_t i = 0; i < n; i++) out[i] = NAN;"))
    result = json.loads(reply.text, parse_constant=pytest.fail)
    assert result["findings"][0]["worst"][0]["got"] == "NaN"
    assert result["tensors"]["out"]["nan_count"] == 1155


@pytest.mark.needs("curl")
def test_curl_can_post_bare_json_or_files_and_gate_on_them(server, tmp_path):
    assert json.loads(curl(f"{server.url}/verify", "-d", json.dumps(BUNDLED)).stdout)["passed"]
    for body, exit_code in ((RELU, 0), ("", 22)):
        request = relu(body)
        (tmp_path / "kernel.C").write_text(request["kernel"].pop("source"), encoding="utf-8-sig", newline="\r\n")
        (tmp_path / "spec.json").write_text(json.dumps(request, indent=1), encoding="utf-8-sig", newline="\r\n")
        ended = curl(
            f"{server.url}/verify?gate=true", "-F", f"spec=@{tmp_path}/spec.json", "-F", f"source=@{tmp_path}/kernel.C"
        )
        assert (ended.returncode, json.loads(ended.stdout)["passed"]) == (exit_code, not exit_code)


def test_wait_false_answers_with_a_location(server):
    reply = server.post("/verify?wait=false", json=BUNDLED)
    assert (reply.status_code, reply.headers["location"]) == (202, f"/results/{reply.json()['id']}")
    assert server.wait_for(reply.json()["id"], "passed")["finished_at"]


def test_results_are_filtered_and_paged_newest_first(server):
    label = {"run": f"{uuid.uuid4()}=';--"}
    ids = [server.verify(request | {"labels": label})["id"] for request in (BUNDLED, relu(""), relu(), BUNDLED)]

    def listed(**query):
        page = server.get("/results", params={"label": f"run={label['run']}", **query}).json()
        return [ids.index(item["id"]) for item in page["items"]], page["next"]

    assert listed() == ([3, 2, 1, 0], None)
    assert listed(status="FAILED") == ([1], None)
    assert listed(op="relu", status="passed") == ([2], None)
    first, cursor = listed(limit=3)
    assert (first, listed(limit=3, cursor=cursor)) == ([3, 2, 1], ([0], None))


def test_a_label_filter_takes_a_colon_too(server):
    result = server.verify(BUNDLED | {"labels": {"commit": uuid.uuid4().hex}})
    items = server.get("/results", params={"label": f"commit:{result['labels']['commit']}"}).json()["items"]
    assert [item["id"] for item in items] == [result["id"]]


def test_a_poller_gets_only_what_changed(server):
    job = server.enqueue(relu("for (;;) {}"))
    server.wait_for(job, "running")
    reply = server.get("/results")
    assert server.get("/results", headers={"If-None-Match": reply.headers["etag"]}).status_code == 304
    server.post(f"/results/{job}/cancel")
    assert server.get("/results", headers={"If-None-Match": reply.headers["etag"]}).status_code == 200
    changed = server.get("/results", params={"since": reply.json()["revision"]}).json()["items"]
    assert [(item["id"], item["status"]) for item in changed] == [(job, "cancelled")]


def test_a_hanging_job_holds_up_neither_the_api_nor_other_jobs(server):
    job = server.enqueue(relu("for (;;) {}", timeout_s=600))
    server.wait_for(job, "running")
    eventually(lambda: server.get("/health").json()["running"] == 1)  # an earlier test's job may still be ending
    assert server.verify(BUNDLED)["passed"]
    assert server.post(f"/results/{job}/cancel").json()["status"] == "cancelled"
    time.sleep(0.2)
    assert server.result(job)["status"] == "cancelled"


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("}", "build_error"),
        ("*(volatile int *)0 = 0;", "crash"),
        (f"{RELU} exit(0);", "crash"),
        ("for (;;) {}", "timeout"),
    ],
)
def test_a_broken_kernel_leaves_the_next_job_alone(server, body, kind):
    assert kinds(server.verify(relu(body, timeout_s=0.5 if kind == "timeout" else 30))) == [kind]
    assert all(server.verify(relu())["passed"] for _ in range(3))


@pytest.mark.slow
def test_each_ops_starters_build(server):
    for name in [item["name"] for item in server.get("/ops").json()["items"] if item["bundled"]]:
        op = server.get(f"/ops/{name}").json()
        assert server.verify(op["example"])["passed"]
        assert set(kinds(server.verify(op["example"] | {"kernel": op["starters"]["c"]}))) == {"unwritten_output"}
    assert "did you mean" in server.get("/ops/bias_ad").json()["detail"]


def test_the_openapi_examples_work_and_its_references_resolve(server):
    document = server.get("/openapi.json").json()
    body = document["paths"]["/verify"]["post"]["requestBody"]["content"]["application/json"]
    assert body["schema"]["$ref"].rpartition("/")[2] in document["components"]["schemas"]
    for name, example in body["examples"].items():
        assert server.verify(example["value"])["status"] == ("failed" if name == "failing" else "passed")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_other_sites_are_refused(server, headers, status):
    assert server.post("/verify", json=BUNDLED, headers=headers).status_code == status


def test_a_token_is_required_once_it_is_set(tmp_path):
    with Server(tmp_path, "--workers", "1", env={"KVERIFY_TOKEN": "open-sesame"}) as guarded:
        assert guarded.get("/health").status_code == 200
        for given, status in (("", 401), ("Bearer wrong", 401), ("Bearer open-sesame", 200)):
            assert guarded.get("/results", headers={"Authorization": given, "Host": "ci.example"}).status_code == status
