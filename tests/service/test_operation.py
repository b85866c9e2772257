"""Tokens, limits, logs, metrics and pruning, on the embedded store."""

import json
import os
import resource
import sqlite3
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import HANG, Server, eventually, kverify, relu, slow

pytestmark = pytest.mark.slow


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_tokens_have_rights_and_a_rate_and_are_never_kept(tmp_path):
    def token(*arguments):
        return kverify("token", *arguments, "--data-dir", tmp_path / "data")

    log = tmp_path / "log"
    env = {"KVERIFY_MAX_POSTS_PER_MINUTE": "2"}
    with log.open("w") as file, Server(tmp_path / "data", "--workers", "1", env=env, stderr=file) as server:
        assert server.get("/results").status_code == 200
        writer, reader = token("create", "ci").stdout.strip(), token("create", "wall", "--read-only").stdout.strip()
        assert "already" in token("create", "ci").stderr
        posted = [server.post("/verify", json=relu(), headers=bearer(each)) for each in ("x", reader, *[writer] * 3)]
        assert [each.status_code for each in posted] == [401, 403, 200, 200, 429]
        assert 0 < int(posted[-1].headers["retry-after"]) <= 60
        assert server.get("/results", headers=bearer(reader)).status_code == 200
        assert token("revoke", "wall").returncode == token("revoke", "ci").returncode == 0
        assert [server.get("/results", headers=each).status_code for each in (bearer(reader), {})] == [401, 401]
        assert token("list").stdout.count("revoked") == 2
    assert posted[2].json()["id"] in [json.loads(line).get("job_id") for line in log.read_text().splitlines()]
    for path in (log, *(tmp_path / "data").glob("kverify.db*")):
        assert writer.encode() not in path.read_bytes()


def test_metrics_and_readiness(server):
    server.verify(relu())
    assert server.get("/ready").status_code == 200
    families = text_string_to_metric_families(server.get("/metrics").text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["kverify_jobs", "passed"] >= 1
    assert values["kverify_http_requests_total", "/verify", "200"] >= 1


def test_only_a_multipart_verify_may_be_large(server):
    parts = {"spec": b"{}", "other": b" " * (33 << 20)}
    assert [server.post(path, files=parts).status_code for path in ("/verify", "/suites")] == [422, 413]


def test_pruning_takes_only_what_is_old_and_unneeded_and_a_full_disk_loses_nothing(tmp_path):
    with Server(tmp_path, "--workers", "2") as server:
        old = server.post("/verify", json=relu(""), headers={"Idempotency-Key": "k"}).json()["id"]
        kernel, unfinished = server.post("/builds", json=relu()).json()["id"], server.enqueue(HANG)
        (tmp_path / "uploads").mkdir(exist_ok=True)
        for path in (tmp_path / "uploads/needed", tmp_path / "uploads/spare", tmp_path / "kernels" / kernel):
            path.touch()
            os.utime(path, (0, 0))
        with sqlite3.connect(tmp_path / "kverify.db") as database:
            database.execute("UPDATE jobs SET created_s = 0")
            database.execute("INSERT INTO job_uploads VALUES (?, 'needed'), (?, 'spare')", (unfinished, old))
        young = server.verify(relu())["id"]
        prune = ("prune", "--older-than", "30d", "--data-dir", tmp_path)
        planned = kverify(*prune, "--dry-run").stdout
        assert server.get(f"/results/{old}").status_code == 200
        assert kverify(*prune).stdout == planned.replace("Would delete", "Deleted")
        assert [each["id"] for each in server.get("/results").json()["items"]] == [young, unfinished]
        assert [each.name for name in ("uploads", "kernels") for each in (tmp_path / name).iterdir()] == ["needed"]
        assert server.post("/verify", json=relu(), headers={"Idempotency-Key": "k"}).json()["passed"]

        job = server.wait_for(server.enqueue(slow(0.2)), "running")["id"]
        earlier = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, earlier[1]))
        assert server.post("/verify", json=relu()).status_code == 503
        eventually(lambda: server.get("/health").json()["running"] == 1)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, earlier)
        server.wait_for(job, "passed")


def test_the_embedded_service_imports_no_fleet_package():
    code = "import sys, app.api.server, app.cli.operate; print({'psycopg', 'procrastinate'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
