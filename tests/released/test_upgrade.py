"""What release 0.2.0 stored opens whole. `make.py` wrote the fixtures with that release."""

import contextlib
import json
import sqlite3

import pytest

from tests.cluster import Fleet, Postgres, sql
from tests.released.make import FOLDER, PAST_A_LIMIT, digest
from tests.support import Server

pytestmark = pytest.mark.slow


def fixture(name):
    return (FOLDER / f"{name}.sql").read_text(), json.loads((FOLDER / f"{name}.json").read_text())


def check_whole(server, kept):
    assert server.get("/results").status_code == 401
    server.headers["Authorization"] = f"Bearer {kept['token']}"
    assert {path: digest(server.get(path)) for path in kept["digests"]} == kept["digests"]
    assert all(server.wait_for(job, "passed", "failed", "error")["passed"] for job in kept["unfinished"])
    assert len(server.get("/results").json()["items"]) == 8

    first = kept["results"]["once"]["id"]
    assert server.post("/verify", **kept["once"]).json()["id"] == first
    assert [each["id"] for each in server.get("/results?label=commit=abc").json()["items"]] == [first]
    assert server.post("/verify", json=PAST_A_LIMIT).status_code == 422
    for name, before in kept["results"].items():
        again = server.post(f"/results/{before['id']}/replay").json()
        assert {key: again[key] for key in before} == before | {"id": again["id"]}
        assert (again["trials"][0]["name"] == "uploaded") == (name == "uploaded")
    assert server.verify({"op": "relu", "shape": [5], "kernel": {"id": kept["kernel"]}})["passed"]

    suite = kept["suite"]
    assert server.get(f"/suites/{suite['id']}").json()["counts"] == {"passed": 1, "failed": 1}
    assert 'failures="1"' in server.get(f"/suites/{suite['id']}/junit.xml").text
    changes = server.get(f"/suites/{server.post('/suites', json=suite['body']).json()['id']}/compare").json()
    assert (changes["base"]["id"], len(changes["still_failing"]), changes["added"]) == (suite["id"], 1, [])


def test_a_released_data_directory_opens_whole(tmp_path):
    dump, kept = fixture("embedded")
    with contextlib.closing(sqlite3.connect(tmp_path / "kverify.db")) as database:
        database.executescript(dump)
    for name, content in kept["files"].items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bytes.fromhex(content))
    with Server(tmp_path, "--workers", "1") as server:
        check_whole(server, kept)


@pytest.mark.needs("postgresql")
def test_a_released_fleet_database_opens_whole(tmp_path):
    dump, kept = fixture("fleet")
    with contextlib.closing(Postgres()) as postgres:
        sql(url := postgres.new_database(), dump)
        with Fleet(url, tmp_path, worker_timeout_s=5) as fleet:
            server = fleet.api()
            fleet.worker()
            check_whole(server, kept)
