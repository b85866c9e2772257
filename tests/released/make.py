"""Writes the fixtures in this folder with a released kverify: python -m tests.released.make PATH/TO/ITS/kverify"""

import contextlib
import hashlib
import io
import json
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests import cluster, support
from tests.support import Server, kverify, relu, slow

FOLDER = Path(__file__).parent
# Its attr has more entries than a request may have now.
PAST_A_LIMIT = relu(
    op=None,
    shape=[3],
    reference={"source": "def reference(x, table): return x * (x > 0)"},
    attrs={"table": dict.fromkeys(map(str, range(1025)), 0)},
    special_values=False,
)


def fill(server, token):
    """Gives what a later version must still answer. It leaves one job running, and one queued."""
    np.save(tensor := io.BytesIO(), np.float32([-1, 2, 3]))
    server.headers["Authorization"] = f"Bearer {token}"
    once = {"json": relu(shape=[3], labels={"commit": "abc"}), "headers": {"Idempotency-Key": "once"}}
    parts = {"spec": json.dumps(relu(shape=[3])), "inputs": ("x.npy", tensor.getvalue())}
    results = {
        "once": server.post("/verify", **once).json(),
        "failed": server.verify(relu("", shape=[3])),
        "uploaded": server.post("/verify", files=parts).json(),
        "past a limit": server.verify(PAST_A_LIMIT),
    }
    suite = {"name": "old", "labels": {"branch": "main"}, "cases": [relu(shape=[2]), relu("", shape=[4])]}
    suite_id = server.post("/suites", json=suite).json()["id"]
    paths = [f"/results/{each['id']}{part}" for each in results.values() for part in ("", "/request")]
    paths += [f"/results/{results['failed']['id']}/reproducer"]
    kept = {
        "token": token,
        "once": once,
        "results": {
            name: {key: each[key] for key in ("id", "status", "case", "seed")} for name, each in results.items()
        },
        "digests": {path: digest(server.get(path).raise_for_status().content) for path in paths},
        "suite": {"id": suite_id, "body": suite},
        "kernel": server.post("/builds", json=relu(shape=[3])).json()["id"],
    }
    running = server.wait_for(server.enqueue(slow(0.1, shape=[3])), "running")["id"]
    return kept | {"unfinished": [running, server.enqueue(PAST_A_LIMIT)]}


def digest(content):
    return hashlib.sha256(content).hexdigest()


def write(name, dump, kept):
    (FOLDER / f"{name}.sql").write_text(dump)
    (FOLDER / f"{name}.json").write_text(json.dumps(kept, indent=1) + "\n")


def embedded(folder):
    token = kverify("token", "create", "ci", "--data-dir", folder).stdout.strip()
    with Server(folder, "--workers", "1") as server:
        kept = fill(server, token)
        server.process.kill()
    files = {str(each.relative_to(folder)): each.read_bytes().hex() for each in folder.glob("[uk]*s/*")}
    with contextlib.closing(sqlite3.connect(folder / "kverify.db")) as database:
        write("embedded", "\n".join(database.iterdump()) + "\n", kept | {"files": files})


def fleet(folder):
    with contextlib.closing(cluster.Postgres()) as postgres, cluster.Fleet(postgres.new_database(), folder) as machines:
        server, worker = machines.api(), machines.worker()
        kept = fill(server, kverify("token", "create", "ci", "--data-dir", folder, env=machines.env).stdout.strip())
        cluster.signal_tree(worker.pid, signal.SIGKILL)
        command = [cluster.BINARIES / "pg_dump", "--inserts", "--no-owner", "--no-privileges", machines.url]
        dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    write("fleet", re.sub(r"(?m)^(--.*|\\.*|)\n", "", dump), kept)


if __name__ == "__main__":
    support.KVERIFY = cluster.KVERIFY = sys.argv[1]
    for make in (embedded, fleet):
        with tempfile.TemporaryDirectory() as scratch:
            make(Path(scratch))
