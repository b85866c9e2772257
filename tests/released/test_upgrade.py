"""What release 0.2.0 stored opens whole. `make.py` wrote the fixtures with that release."""

import contextlib
import json
import sqlite3

import pytest

from app.dispatch.tickets import place_of
from app.planning.admission import admit
from app.schemas.request import VerifyRequest
from app.settings import Settings
from tests.cluster import Fleet, Postgres, sql
from tests.released.make import FOLDER, PAST_A_LIMIT, digest
from tests.support import Server

pytestmark = pytest.mark.slow

OLD_REPLAY = "f" * 32
_AS_REPLAY = f"""replace(replace({{}}, id, '{OLD_REPLAY}'), '"' || suite_id || '"', 'null')"""
_PASSED_IN_SUITE = "FROM jobs JOIN documents ON id = job_id WHERE suite_id IS NOT NULL AND status = 'passed'"
# As that release stored the replay of a suite's case.
ADD_OLD_REPLAY = f"""
INSERT INTO jobs SELECT '{OLD_REPLAY}', (SELECT tick + 1 FROM clock), revision, created_s, status, op, dtype, case_key,
    NULL, attempts, {_AS_REPLAY.format("brief")} {_PASSED_IN_SUITE};
INSERT INTO documents SELECT '{OLD_REPLAY}', {_AS_REPLAY.format("result")}, request {_PASSED_IN_SUITE};
UPDATE clock SET tick = tick + 1;
"""


def fixture(name):
    return (FOLDER / f"{name}.sql").read_text(), json.loads((FOLDER / f"{name}.json").read_text())


def check_whole(server, kept):
    assert server.get("/results").status_code == 401
    server.headers["Authorization"] = f"Bearer {kept['token']}"
    own = kept["results"]["past a limit"]
    shared, own["case"] = own["case"], server.result(own["id"])["case"]
    assert own["case"] != shared  # it has a case for its own reference now, and is otherwise as it was
    as_it_was = {
        path: server.get(path).content.replace(own["case"].encode(), shared.encode()) for path in kept["digests"]
    }
    assert {path: digest(content) for path, content in as_it_was.items()} == kept["digests"]
    assert [each["case"] for each in server.get(f"/results?case={own['case']}").json()["items"]] == [own["case"]] * 2
    assert all(server.wait_for(job, "passed", "failed", "error")["passed"] for job in kept["unfinished"])
    listed = server.get("/results").json()["items"]
    assert len(listed) == 9
    (replay,) = [each for each in listed if each.get("replay_of")]
    assert (replay["id"], server.result(replay["id"])["replay_of"]) == (OLD_REPLAY, replay["replay_of"])
    assert server.result(replay["replay_of"])["suite"] == kept["suite"]["id"]
    assert len(server.get("/results?replays=false").json()["items"]) == 8
    # The same request has to join the case that the migration gave it.
    request = VerifyRequest.stored(server.get(f"/results/{own['id']}/request").text)
    admission = admit(request, Settings())
    assert place_of(admission, admission.queued_result()).case == own["case"]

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
        database.executescript(dump + ADD_OLD_REPLAY)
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
        sql(url, ADD_OLD_REPLAY)
        with Fleet(url, tmp_path, worker_timeout_s=5) as fleet:
            server = fleet.api()
            fleet.worker()
            check_whole(server, kept)
