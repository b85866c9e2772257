"""An acknowledged job ends with exactly one stored result, whatever dies."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster import Fleet, signal_tree, sql
from tests.support import HANG, descendants, eventually, relu, slow

pytestmark = pytest.mark.slow


@pytest.fixture
def fleet(postgres, tmp_path):
    with Fleet(postgres.new_database(), tmp_path, worker_timeout_s=3, drain_s=20) as fleet:
        fleet.front = fleet.api()
        fleet.count_verdicts()
        fleet.node = fleet.worker()
        eventually(lambda: fleet.front.get("/workers").json()["workers"])
        yield fleet
        assert fleet.verdicts() == dict(sql(fleet.url, "SELECT id, 1 FROM jobs"))


def started(api, request):
    return api.wait_for(api.enqueue(request), "running")["id"]


def test_a_frozen_worker_loses_its_job_and_comes_back_and_a_killed_one_loses_it_too(fleet):
    api = fleet.front
    job = started(api, slow(0.3, timeout_s=2))
    signal_tree(fleet.node.pid, signal.SIGSTOP)
    other = fleet.worker()
    taken_over = api.wait_for(job, "passed")
    killed = started(api, slow(0.3))
    signal_tree(other.pid, signal.SIGKILL)
    signal_tree(fleet.node.pid, signal.SIGCONT)
    api.wait_for(killed, "passed")
    assert api.result(job) == taken_over


def test_the_api_and_the_database_may_die_and_the_disk_may_fill(fleet, postgres):
    job = started(fleet.front, slow(0.2))
    fleet.front.process.kill()
    api = fleet.api()
    api.wait_for(job, "passed")

    with ThreadPoolExecutor() as caller:
        waiting = caller.submit(api.verify, slow(0.2))
        eventually(lambda: api.get("/workers").json()["running"])
        postgres.kill()
        try:
            assert [api.get(path).status_code for path in ("/health", "/ready")] == [200, 503]
            refused = api.post("/verify", json=relu())
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
        finally:
            postgres.start()
        assert waiting.result()["passed"]

    job = started(api, slow(0.2))
    with fleet.full_disk():
        assert api.post("/verify", json=relu()).status_code == 503
        eventually(lambda: "DiskFull" in fleet.node.log.read_text())
    api.wait_for(job, "passed")
    assert sql(fleet.url, "SELECT attempts FROM jobs WHERE id = %s", job) == [(1,)]


def test_a_job_that_keeps_killing_workers_and_a_worker_that_drains(fleet):
    api = fleet.front
    job = api.enqueue(HANG)
    for attempt in (1, 2, 3):
        eventually(lambda attempt=attempt: sql(fleet.url, "SELECT attempts FROM jobs") == [(attempt,)])
        os.kill(descendants(fleet.node.pid)[0], signal.SIGKILL)
    assert "worker died" in api.wait_for(job, "error")["summary"]

    running = started(api, slow(0.4))
    with ThreadPoolExecutor() as caller:
        waiting = caller.submit(api.post, "/verify", json=relu())
        eventually(lambda: api.get("/workers").json()["queued"])
        fleet.node.terminate()
        assert fleet.node.wait() == 0
        assert api.result(running)["passed"]
        stranded = waiting.result()
    assert stranded.status_code == 503 and "the last worker" in stranded.json()["detail"]
    assert api.get(stranded.headers["location"]).json()["status"] == "queued"
    fleet.env["KVERIFY_ABANDON_AFTER_S"] = "0.1"
    assert "none came" in fleet.api().wait_for(stranded.headers["location"].split("/")[-1], "error")["summary"]


def test_a_short_freeze_is_not_the_kernels_fault_and_the_api_drains(fleet):
    api = fleet.front
    job = started(api, slow(0.4, timeout_s=1))
    time.sleep(0.5)  # past the build, into a launch
    signal_tree(fleet.node.pid, signal.SIGSTOP)
    time.sleep(1.5)
    signal_tree(fleet.node.pid, signal.SIGCONT)
    api.wait_for(job, "passed")
    with ThreadPoolExecutor() as caller:
        waiting = caller.submit(api.verify, slow(0.4))
        eventually(lambda: api.get("/results?status=running").json()["items"])
        api.process.terminate()
        assert waiting.result()["passed"]
