"""Exceptions that nothing foresaw end one job, and never the service."""

import json
import socket
import threading

import pytest
from fastapi import HTTPException

from app.api.operation import ready
from app.dispatch.lanes import Lanes
from app.dispatch.pool import Pool
from app.dispatch.service import running
from app.dispatch.worker_handle import WorkerHandle
from app.schemas.request import BuildRequest, VerifyRequest
from app.settings import Settings
from app.store.jobs import JobStore
from kverify.client import Client
from kverify.errors import ServiceError
from kverify.results import Result
from ops import SpecError
from tests.support import ROOT, Server, eventually, relu

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(Settings(data_dir=tmp_path_factory.mktemp("data"), workers=1)) as started:
        yield started


def raise_once(monkeypatch, owner, name, error):
    usual = getattr(owner, name)

    def raising(*_, **__):
        setattr(owner, name, usual)
        raise error

    monkeypatch.setattr(owner, name, raising)


def stored(service, job):
    return Result.model_validate_json(eventually(lambda: service.store.finished([job]))[job].json)


def verdict(service):
    return stored(service, service.submit(VerifyRequest(**relu())))


@pytest.mark.parametrize(
    ("owner", "name", "status"),
    [
        (WorkerHandle, "receive", "error"),
        (WorkerHandle, "send", "error"),
        (Pool, "_conclude", "error"),
        (Lanes, "upcoming", "passed"),
        (JobStore, "change", "passed"),
    ],
)
def test_the_only_worker_goes_on_after_an_exception(service, monkeypatch, owner, name, status):
    raise_once(monkeypatch, owner, name, KeyError("unforeseen"))
    first = verdict(service)
    assert (first.status, "unforeseen" in first.summary) == (status, status == "error")
    assert verdict(service).passed and ready(service)


def test_a_verdict_that_comes_before_its_job_is_stored_is_kept(service, monkeypatch):
    add = JobStore.add

    def add_late(*arguments):
        eventually(lambda: not service.dispatcher._undecided)
        add(*arguments)

    monkeypatch.setattr(JobStore, "add", add_late)
    job = service.submit(VerifyRequest(**relu("")))
    assert stored(service, job).status == "failed" and service.store.reproducer(job)


def with_head_start(service, request):
    eventually(lambda: service.dispatcher._idle)
    request = VerifyRequest(**request)
    with service.head_start(request) as begun:
        assert begun
        return service.submit(request, head_start=begun)


def test_a_request_that_is_refused_after_its_head_start_costs_no_worker(service, monkeypatch):
    monkeypatch.setattr("app.dispatch.pool._REFUSAL_WAIT_S", 60)  # however busy the machine is
    (slot,) = eventually(lambda: list(service.dispatcher._idle))
    worker = slot.make_ready()
    with pytest.raises(SpecError, match="attrs"):
        with_head_start(service, relu(attrs={"slope": 2}))
    result = stored(service, with_head_start(service, relu(shape=[3, 7])))
    assert (result.status, result.trials[0].shape) == ("passed", [3, 7])
    assert slot.make_ready() is worker


def test_a_refused_head_start_that_its_worker_goes_on_with_holds_up_nobody(service):
    baseline = relu()["kernel"] | {"args": ["x", "out", "int64:nothing.size"]}
    with pytest.raises(SpecError, match="baseline"):
        with_head_start(service, relu("for (;;) {}", timeout_s=3600, benchmark=True, baseline=baseline))
    assert verdict(service).passed


def test_a_large_job_gives_up_its_head_start_until_its_memory_is_set_aside(service, monkeypatch):
    sent, send = [], WorkerHandle.send
    monkeypatch.setattr(WorkerHandle, "send", lambda self, order: (sent.append(order), send(self, order)))
    assert stored(service, with_head_start(service, relu(shape=[3001, 3001]))).status == "passed"
    assert [each.reserved_bytes for each in sent] == [0, 2 * 4 * 3001**2]


def test_a_head_start_changes_no_trial(service):
    request = {"op": "softmax", "shape": [5, 9]}
    usual = stored(service, service.submit(VerifyRequest(**request)))
    begun = stored(service, with_head_start(service, request))
    assert (begun.seed, begun.trials, begun.tensors) == (usual.seed, usual.trials, usual.tensors)


def test_a_suite_that_can_not_be_stored_leaves_nothing_running(service, monkeypatch, caplog):
    caplog.set_level("INFO", "app.jobs")
    counts = service.store.count_by_status()
    raise_once(monkeypatch, JobStore, "add", OSError("the disk is full"))
    with pytest.raises(OSError, match="full"):
        service.submit_suite({"defaults": {"op": "relu"}, "matrix": {"shape": [[size] for size in range(1, 40)]}})
    eventually(lambda: not service.dispatcher._tickets and service.dispatcher._idle)
    assert service.store.count_by_status() == counts and verdict(service).status == "passed"
    assert "cancelled" not in [vars(each).get("status") for each in caplog.records]


def test_a_build_is_answered_after_an_exception(service, monkeypatch):
    raise_once(monkeypatch, WorkerHandle, "receive", KeyError("unforeseen"))
    assert "unforeseen" in service.build(BuildRequest(**relu())).result(60).summary


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_service_that_has_lost_a_thread_is_not_ready(tmp_path, monkeypatch):
    with running(Settings(data_dir=tmp_path, workers=1)) as service:
        raise_once(monkeypatch, Lanes, "upcoming", SystemExit())
        service.submit(VerifyRequest(**relu()))
        eventually(lambda: not service.dispatcher.is_whole)
        with pytest.raises(HTTPException, match="503"):
            ready(service)


def test_a_workers_error_is_a_json_line_with_its_job(tmp_path):
    (tmp_path / "broken_ops.py").write_text("from ops.declare import op\n@op()\ndef broken(x): return {}['unforeseen']")
    env = {"PYTHONPATH": f"{ROOT}:{tmp_path}", "KVERIFY_PLUGINS": "broken_ops"}
    with (
        (tmp_path / "log").open("w") as log,
        Server(tmp_path / "data", "--workers", "1", env=env, stderr=log) as server,
    ):
        result = server.verify(relu(op="broken"))
    (error,) = (
        line for line in map(json.loads, (tmp_path / "log").read_text().splitlines()) if line["level"] == "ERROR"
    )
    assert (result["status"], error["job_id"]) == ("error", result["id"])
    assert "KeyError: 'unforeseen'" in error["exc_info"]


def test_a_client_tries_a_cancellation_once_and_later_calls_again():
    def answer(*statuses):
        for status in statuses:
            with listener.accept()[0] as connection:
                connection.recv(1 << 16)
                body = '{"detail": "not now", "cases": []}'
                head = f"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {len(body)}"
                connection.sendall(f"{head}\r\n\r\n{body}".encode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=[503, 503, 200], daemon=True).start()
        client = Client(f"127.0.0.1:{listener.getsockname()[1]}", retry_s=60)
        with pytest.raises(ServiceError, match="not now"):
            client.cancel_suite("a")
        assert client.suite("a")["cases"] == []
