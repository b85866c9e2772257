"""Builds, kernel ids, and what the service says of its workers."""

from kverify import report
from tests.support import RELU, ROOT, kinds, kverify, relu


def test_a_build_gives_an_id_that_is_stored_as_its_source(server):
    request = relu(prelude="// kept by id")
    built = server.post("/builds", json=request).json()
    assert (built["status"], built["passed"]) == ("built", False)
    result = server.verify(request | {"kernel": {"id": built["id"]}})
    assert result["passed"] and result["build"]["cached"]
    assert server.get(f"/results/{result['id']}/request").json()["kernel"]["source"] == request["kernel"]["source"]
    (server.data_dir / "kernels" / built["id"]).unlink()
    assert server.post(f"/results/{result['id']}/replay").json()["passed"]


def test_a_build_takes_files_as_verify_does(server):
    spec, source = ((ROOT / "examples" / name).read_bytes() for name in ("bias_add_cu.json", "bias_add.cu"))
    built = server.post("/builds", files={"spec": spec, "source": ("bias_add.cu", source)}).json()
    assert built["status"] == "built"
    assert ".target sm_" in built["build"]["generated_source"]


def test_bad_builds_are_answered(server):
    broken = server.post("/builds", json=relu("not C")).json()
    assert (broken["status"], broken["id"], kinds(broken)) == ("failed", None, ["build_error"])
    for request, field in ((relu(arch="sm_90"), "arch"), (relu() | {"kernel": {"id": "0" * 32}}, "kernel.id")):
        reply = server.post("/builds", json=request)
        assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field)


def test_workers_lists_devices_languages_and_the_queue(server):
    found = server.get("/workers").json()
    assert "cpu" in [each["name"] for each in found["devices"]]
    assert {each["name"]: each["devices"] for each in found["languages"]}["c"] == ["cpu"]
    assert found["workers"] == found["hosts"][0]["workers"] >= 2
    assert found["queued"] == 0


def test_doctor_says_what_is_missing(tmp_path):
    ended = kverify("doctor", "--data-dir", tmp_path, env={"KVERIFY_CC": "no-such-compiler"})
    assert ended.returncode == 1
    assert "apt install gcc" in ended.stdout


def test_the_report_shows_timing_and_tuning(server):
    text = report.render(server.verify(relu(f"if (GOOD) {RELU}", tune={"GOOD": [0, 1]})))
    assert "best: GOOD=1" in text
    assert "failed  GOOD=0" in text
    assert "GB/s" in text
