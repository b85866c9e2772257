"""Starting, stopping and restarting."""

import contextlib
import os
import re
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.store.database import open_sqlite
from app.store.tables import metadata
from tests.support import HANG, KVERIFY, Server, descendants, eventually, is_running, relu, slow

pytestmark = pytest.mark.slow

SLOW = slow(0.3)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_unfinished_jobs_run_after_a_restart_and_no_process_stays(tmp_path, how):
    with Server(tmp_path, "--workers", "1") as first:
        finished = first.verify(relu(""))
        jobs = [first.enqueue(SLOW), first.enqueue(relu())]
        first.wait_for(jobs[0], "running")
        started = descendants(first.process.pid)
        first.process.send_signal(how)
        first.process.wait()
    eventually(lambda: not any(map(is_running, started)))
    with Server(tmp_path, "--workers", "1") as second:
        assert all(second.wait_for(job, "passed") for job in jobs)
        assert second.result(finished["id"]) == finished


@pytest.mark.parametrize("victim", [0, 1], ids=["the process that forks workers", "the worker"])
def test_a_job_whose_worker_keeps_dying_ends_as_an_error(tmp_path, victim):
    def has_started(times):
        with contextlib.closing(sqlite3.connect(tmp_path / "kverify.db")) as database:
            return database.execute("SELECT attempts FROM jobs").fetchall() == [(times,)]

    with Server(tmp_path, "--workers", "1") as server:
        job = server.enqueue(HANG)
        for attempt in (1, 2, 3):
            eventually(partial(has_started, attempt))
            os.kill(descendants(server.process.pid)[victim], signal.SIGKILL)
        assert "worker died" in server.wait_for(job, "error")["summary"]
        assert server.verify(relu())["passed"]


def test_a_verdict_that_is_ready_before_its_job_is_stored_is_kept(server):
    with contextlib.closing(sqlite3.connect(server.data_dir / "kverify.db")) as other, ThreadPoolExecutor() as caller:
        other.execute("BEGIN IMMEDIATE")
        answer = caller.submit(server.verify, relu())
        assert not wait([answer], timeout=0.5).done
        other.rollback()
        result = answer.result()
    assert result["passed"] and server.result(result["id"]) == result


def test_an_idle_worker_gives_back_a_large_jobs_memory(tmp_path):
    def shared_bytes():
        files = (Path(f"/proc/{pid}/status").read_text() for pid in descendants(server.process.pid)[:2])
        return sum(int(re.search(r"RssShmem:\s+(\d+)", text)[1]) << 10 for text in files)

    with Server(tmp_path, "--workers", "1") as server:
        assert server.verify(relu(shape=[8_000_000]))["passed"]
        assert shared_bytes() >= 64e6
        eventually(lambda: shared_bytes() < 10e6)
        assert server.verify(relu())["passed"]


def test_processes_that_die_while_idle_and_a_working_folder_that_is_gone_cost_no_job(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    with Server(tmp_path / "data", "--workers", "1", cwd=folder) as server:
        folder.rmdir()
        # The spare kernel process, its fork server, and the worker.
        for victim in (-1, -2, 1):
            assert server.verify(relu())["passed"]
            family = eventually(
                lambda: len(found := [*filter(is_running, descendants(server.process.pid))]) == 4 and found
            )
            os.kill(family[victim], signal.SIGKILL)
            eventually(lambda: not is_running(family[victim]) and not is_running(family[-1]))  # noqa: B023
        assert server.verify(relu())["passed"]


def test_a_full_queue_is_refused(tmp_path):
    with Server(tmp_path, "--workers", "1", env={"KVERIFY_MAX_QUEUED": "1"}) as server:
        server.wait_for(server.enqueue(relu("for (;;) {}")), "running")
        server.enqueue(relu())
        reply = server.post("/verify", json=relu())
        assert (reply.status_code, reply.headers["retry-after"]) == (429, "5")


def test_a_users_own_app_and_ops_folders_are_not_imported(tmp_path):
    for package in ("app", "ops"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise SystemExit('the wrong package')")
    with Server("relative", "--workers", "1", cwd=tmp_path) as server:
        assert server.verify(relu())["passed"]


def test_what_cannot_be_served_is_said_at_the_start(server, tmp_path):
    for arguments, words in (
        (["--host", "0.0.0.0", "--port", "0", "--data-dir", tmp_path], "KVERIFY_TOKEN"),
        (["--port", "0", "--data-dir", server.data_dir], "another kverify"),
        (["--port", str(server.port), "--data-dir", tmp_path], "can't listen"),
        (["--workers", "0"], "workers"),
    ):
        ended = subprocess.run([KVERIFY, "serve", *arguments], capture_output=True, text=True, timeout=60)
        assert ended.returncode == 2
        assert words in ended.stderr


def test_the_migrations_give_the_declared_schema(tmp_path):
    with open_sqlite(tmp_path / "kverify.db").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
