import contextlib
import json
from datetime import UTC, datetime

import pytest

from app.schemas.history import Record
from app.schemas.report import Report
from app.schemas.request import VerifyRequest
from app.store.database import migrate, open_postgresql, open_sqlite
from app.store.jobs import JobStore, StoredJob, concluded
from kverify.results import Status


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    if request.param == "sqlite":
        engine = open_sqlite(tmp_path / "kverify.db")
    else:
        engine = open_postgresql(request.getfixturevalue("postgres").new_database(), 60)
        with engine.begin() as connection:
            migrate(connection)
    with contextlib.closing(JobStore(engine)) as opened:
        yield opened


def test_a_verdict_stays_when_a_later_batch_names_its_job(store):
    fields = {"op": "relu", "shape": [1], "dtype": "float32", "language": "c", "seed": 0, "attrs": {}, "labels": {}}
    fields |= {"status": "queued", "summary": "", "precision": "float32", "created_at": datetime.now(UTC)}
    queued = {name: Record(id=name, case=name, **fields) for name in "abc"}
    store.add([StoredJob(VerifyRequest(op="relu", shape=[1]), each) for each in queued.values()])

    def conclude(names, status, reproducer=None):
        made = store.change([concluded(queued[name], Report(status, ""), reproducer) for name in names])
        return [each.result.id for each in made]

    assert conclude("b", Status.PASSED) == ["b"]
    assert conclude("abc", Status.FAILED, b"zip") == ["a", "c"]
    assert conclude("ab", Status.CANCELLED) == []
    assert [json.loads(store.result_json(name))["status"] for name in "abc"] == ["failed", "passed", "failed"]
    assert [store.reproducer(name) for name in "abc"] == [b"zip", None, b"zip"]
    assert store.count_by_status() == {"failed": 2, "passed": 1}
