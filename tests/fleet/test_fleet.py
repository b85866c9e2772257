"""A healthy fleet: two API replicas that have no compiler, and one worker that has no C++."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from safetensors.numpy import save

from app.backends.devices import Device
from app.backends.registry import Offer, installed, with_offers
from app.dispatch.queue_names import queue_name_of, queues_served
from app.dispatch.service import running
from app.planning.admission import admit
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.store import files
from app.store.database import open_postgresql
from app.store.tables import metadata
from ops import SpecError
from tests.cluster import Fleet, sql
from tests.support import HANG, RELU, check_large_outputs_take_turns, eventually, kinds, kverify, relu, slow

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fleet(postgres, tmp_path_factory):
    with Fleet(postgres.new_database(), tmp_path_factory.mktemp("fleet"), drain_s=0) as fleet:
        with ThreadPoolExecutor() as starter:  # together, so that both try to migrate
            fleet.one, fleet.other = starter.map(lambda _: fleet.api(), range(2))
        assert "no worker is running" in fleet.one.post("/verify", json=relu()).json()["detail"]
        fleet.node = fleet.worker(2, {"KVERIFY_CXX": "none", "KVERIFY_MAX_TENSOR_BYTES": "1MB"})
        eventually(lambda: all(each.get("/workers").json()["workers"] for each in (fleet.one, fleet.other)))
        yield fleet


def test_any_replica_serves_any_result(fleet):
    labels = {"long": "".join(map(chr, range(0x4E00, 0x4E00 + 990)))}
    failed = fleet.one.verify(relu("", labels=labels))
    assert kinds(failed) == ["unwritten_output"]
    assert fleet.other.result(failed["id"]) == failed
    assert fleet.other.get(failed["reproducer"]).content.startswith(b"PK")
    listed = fleet.other.get("/results", params={"label": f"long={labels['long']}", "status": "failed", "since": 0})
    assert [each["id"] for each in listed.json()["items"]] == [failed["id"]]
    assert fleet.other.get("/results/overview").json()["verdicts"] > 0
    assert fleet.other.get("/results/a%00b").status_code == 404
    once = [each.post("/verify", json=relu(), headers={"Idempotency-Key": "k"}) for each in (fleet.one, fleet.other)]
    assert once[0].json() == once[1].json()
    logged = [json.loads(line) for line in fleet.node.log.read_text().splitlines() if failed["id"] in line]
    assert [each["message"] for each in logged] == ["job started", "job finished"]


def test_requests_are_checked_against_the_workers(fleet):
    assert fleet.one.verify(relu(sanitize=True, device="cpu"))["passed"]
    assert "c" in fleet.one.get("/ops/relu").json()["starters"]
    for request, field in (
        (relu(kernel={"language": "cpp"}), "kernel.language"),
        (relu(device="cuda:sm_1"), "device"),
        (relu(shape=[1 << 20]), "shape"),
    ):
        reply = fleet.one.post("/verify", json=request)
        assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field)


def test_jobs_wait_for_the_room_that_an_own_references_outputs_take(postgres, tmp_path):
    with Fleet(postgres.new_database(), tmp_path, max_tensor_bytes="100MB", drain_s=0) as own:
        server = own.api()
        own.worker(2)
        check_large_outputs_take_turns(server)


def test_routes_follow_language_and_architecture():
    gpus = {arch: Device("cuda:0", "gpu", arch, "cuda", arch=arch) for arch in ("sm_80", "sm_90")}
    offers = {arch: Offer(devices={"cuda": [gpu]}, sanitizers={"cuda": {}}) for arch, gpu in gpus.items()}
    settings = with_offers(Settings(), list(offers.values()))

    def takers(device):
        route = queue_name_of(admit(VerifyRequest(op="bias_add", shape=[3, 5], device=device), settings))
        return [arch for arch, offer in offers.items() if route in queues_served(offer)]

    assert (takers("cuda"), takers("cuda:sm_90")) == (["sm_80", "sm_90"], ["sm_90"])
    with pytest.raises(SpecError, match="no worker has"):
        takers("cuda:sm_100")


def test_the_virtual_gpu_is_routed_to_and_never_takes_a_gpus_job():
    gpu, virtual = Device("cuda:0", "gpu", "H100", "cuda", arch="sm_90"), installed(Settings())["triton"].devices()[-1]
    offers = {
        name: Offer.model_validate_json(
            Offer(devices={"triton": devices}, sanitizers={"triton": {"virtual": []}}).model_dump_json()
        )
        for name, devices in {"plain": [virtual], "with a GPU": [gpu, virtual]}.items()
    }

    def takers(present, **fields):
        settings = with_offers(Settings(), [offers[each] for each in present])
        kernel = {"language": "triton", "bundled": True}
        route = queue_name_of(admit(VerifyRequest(op="bias_add", shape=[3, 5], kernel=kernel, **fields), settings))
        return [each for each in present if route in queues_served(offers[each])]

    assert takers(["plain"]) == takers(["plain"], sanitize=True) == ["plain"]
    assert takers(offers) == takers(offers, device="gpu") == ["with a GPU"]
    assert takers(offers, device="virtual") == takers(offers, device="cpu") == list(offers)


def test_a_pytorch_reference_goes_only_where_pytorch_is():
    processor = installed(Settings())["c"].devices()
    offers = {
        languages: Offer(devices=dict.fromkeys(languages, processor), sanitizers={each: {} for each in languages})
        for languages in [("c",), ("torch",), ("c", "torch")]
    }

    def takers(language):
        reference = {"language": language, "source": "def reference(x): return x"}
        request = VerifyRequest(reference=reference, shape=[3], kernel={"source": "void kernel() {}"})
        route = queue_name_of(admit(request, with_offers(Settings(), list(offers.values()))))
        return [languages for languages, offer in offers.items() if route in queues_served(offer)]

    assert (takers("python"), takers("torch")) == ([("c",), ("c", "torch")], [("c", "torch")])


def test_a_baseline_goes_only_where_its_language_has_the_kernels_device():
    gpu, processor = Device("cuda:0", "gpu", "B200", "cuda", arch="sm_100"), installed(Settings())["c"].devices()[0]
    machines = {
        "no torch": {"triton": [gpu]},
        "torch for the processor": {"triton": [gpu], "torch": [processor]},
        "both": {"triton": [gpu], "torch": [gpu]},
    }
    offers = {
        name: Offer(devices=devices, sanitizers={each: {gpu.name: []} for each in devices})
        for name, devices in machines.items()
    }

    def takers(language):
        kernel, baseline = (
            {"language": "triton", "bundled": True},
            {"language": language, "source": "def kernel(): ..."},
        )
        request = VerifyRequest(op="bias_add", shape=[3, 5], kernel=kernel, baseline=baseline, benchmark=True)
        route = queue_name_of(admit(request, with_offers(Settings(), list(offers.values()))))
        return [name for name, offer in offers.items() if route in queues_served(offer)]

    assert (takers("triton"), takers("torch")) == (list(machines), ["both"])
    assert max(map(len, queues_served(offers["both"]))) <= 40


def test_a_kernel_id_works_at_every_replica(fleet):
    built = fleet.one.post("/builds", json=relu(prelude="// by id")).json()
    assert built["status"] == "built"
    assert fleet.other.verify(relu() | {"kernel": {"id": built["id"]}})["passed"]
    assert kinds(fleet.one.post("/builds", json=relu("not C")).json()) == ["build_error"]


def test_a_suite_does_not_hold_up_a_single_job_and_cancelling_stops_kernels(fleet):
    cases = [slow(0.1, name=str(each)) for each in range(200)]
    suite = fleet.one.post("/suites?wait=false", json={"cases": cases}).json()["id"]
    assert fleet.other.verify(relu())["passed"]
    assert fleet.other.post(f"/suites/{suite}/cancel").json()["counts"]["cancelled"] > 100
    hanging = [fleet.one.enqueue(HANG) for _ in range(2)]
    for job in hanging:
        fleet.one.wait_for(job, "running")
    assert [fleet.other.post(f"/results/{job}/cancel").json()["status"] for job in hanging] == ["cancelled"] * 2
    assert fleet.one.verify(relu())["passed"]  # both slots were taken


def test_a_suite_fails_fast(fleet):
    cases = [relu("", name="wrong"), *(slow(0.1, name=str(each)) for each in range(50))]
    run = fleet.one.post("/suites", json={"cases": cases, "fail_fast": True}).json()
    assert run["counts"]["failed"] == 1 and run["counts"]["cancelled"] > 25


def test_a_quick_job_counts_as_one_attempt_and_failing_fast_spares_what_has_started(fleet):
    cases = [relu("" if each == 8 else RELU, name=str(each)) for each in range(40)]
    run = fleet.one.post("/suites", json={"cases": cases, "fail_fast": True}).json()
    attempts = sql(fleet.url, "SELECT DISTINCT status, attempts FROM jobs WHERE suite_id = %s", run["id"])
    assert set(attempts) - {("cancelled", 0)} == {("passed", 1), ("failed", 1)}
    logged = [json.loads(line) for line in fleet.node.log.read_text().splitlines()]
    started = {each["job_id"] for each in logged if each["message"] == "job started"}
    assert started.isdisjoint(case["id"] for case in run["cases"] if case["status"] == "cancelled")


def test_large_jobs_wait_for_memory(fleet):
    first = fleet.one.enqueue(HANG | {"shape": [100_000]})
    fleet.one.wait_for(first, "running")
    second = fleet.one.enqueue(relu(shape=[100_000]))
    small = fleet.one.enqueue(relu())
    assert fleet.one.get("/workers").json()["queued"] == 2
    fleet.one.post(f"/results/{second}/cancel")
    fleet.one.wait_for(small, "passed")
    assert sql(fleet.url, "SELECT attempts FROM jobs WHERE id = %s", second) == [(0,)]
    fleet.one.post(f"/results/{first}/cancel")


def test_a_request_that_an_upgrade_made_unreadable_does_not_block_the_queue(fleet):
    blocker = fleet.one.wait_for(fleet.one.enqueue(HANG | {"shape": [100_000]}), "running")["id"]
    job = fleet.one.enqueue(relu(shape=[100_000]))
    sql(fleet.url, "UPDATE documents SET request = %s WHERE job_id = %s", '{"gone": 1}', job)
    fleet.one.post(f"/results/{blocker}/cancel")
    assert "can't read" in fleet.one.wait_for(job, "error")["summary"]


def test_uploads_travel_with_their_job(fleet, tmp_path, monkeypatch):
    content, name = os.urandom(9 << 20), "ab" * 32
    monkeypatch.setattr(VerifyRequest, "upload_ids", property(lambda _: [name]))
    first, second = (Settings(database_url=fleet.url, data_dir=tmp_path / each) for each in "ab")
    first.uploads_dir.mkdir(parents=True)
    (first.uploads_dir / name).write_bytes(content)
    for settings in (first, second):
        with running(settings) as service:
            fleet.one.wait_for(service.submit(VerifyRequest.model_validate(relu())), "passed")
    assert (second.uploads_dir / name).read_bytes() == content
    with running(first) as service:
        files.pull(service.store.engine, first.uploads_dir / "unknown")
    assert [each.name for each in first.uploads_dir.iterdir()] == [name]


def test_a_worker_fetches_an_upload_and_runs_a_reference(fleet):
    spec = {"kernel": relu()["kernel"], "reference": {"source": "def reference(x): return x.clip(0)"}}
    files = {"spec": json.dumps(spec), "inputs": ("x.safetensors", save({"x": np.array([-1, 7], np.float32)}))}
    result = fleet.one.post("/verify", files=files).json()
    assert (result["status"], result["tensors"]["out"]["max"]) == ("passed", 7)


def test_a_worker_of_another_version_is_refused(postgres, tmp_path):
    url = postgres.new_database()
    with running(Settings(database_url=url, data_dir=tmp_path)):
        sql(url, "UPDATE api_version SET version = '99.0'")
    ended = kverify("worker", "--database-url", url, "--data-dir", tmp_path)
    assert ended.returncode == 2 and "the API is 99.0" in ended.stderr


def test_a_bad_database_url_is_named_but_not_shown(tmp_path):
    ended = kverify("serve", "--port", "0", "--data-dir", tmp_path, env={"KVERIFY_DATABASE_URL": "mysql://a:hunter2@b"})
    assert ended.returncode == 2 and "postgresql://" in ended.stderr and "hunter2" not in ended.stderr


def test_the_migrations_give_the_declared_schema(fleet):
    ours = {"include_name": lambda name, kind, _: kind != "table" or not name.startswith("procrastinate_")}
    with open_postgresql(fleet.url, 5).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), metadata) == []


def test_pruning_empties_the_database(fleet):
    fleet.one.post("/builds", json=relu())
    fleet.one.post("/suites", json={"cases": [relu("")], "labels": {"a": "b"}}, headers={"Idempotency-Key": "suite"})
    sql(fleet.url, "UPDATE jobs SET created_s = 0; UPDATE files SET used_s = 0")
    assert kverify("prune", "--older-than", "1d", "--data-dir", fleet.one.data_dir, env=fleet.env).returncode == 0
    for table in ("jobs", "suites", "documents", "labels", "reproducers", "idempotency_keys", "file_parts", "builds"):
        assert sql(fleet.url, f"SELECT count(*) FROM {table}") == [(0,)], table
