import time
from datetime import UTC, datetime

import pytest
from sqlalchemy.exc import IntegrityError

from app.schemas.history import Record, SuiteBrief
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.store import prune, suites
from app.store.database import open_sqlite
from app.store.jobs import JobStore, StoredJob


def test_an_interrupted_prune_leaves_no_failed_suite_looking_passed(tmp_path, monkeypatch):
    store = JobStore(open_sqlite(tmp_path / "kverify.db"))
    shared = {"labels": {}, "created_at": datetime.now(UTC)}
    fields = {"op": "relu", "shape": [1], "dtype": "float32", "language": "c", "seed": 0, "attrs": {}, "suite": "s"}
    results = [
        Record(id=status, case=status, status=status, summary="", precision="float32", **fields, **shared)
        for status in ("failed", "passed")
    ]
    request = VerifyRequest(op="relu", shape=[1])
    store.add([StoredJob(request, each) for each in results], SuiteBrief(id="s", name="s", counts={}, **shared))
    with store.engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TRIGGER cut BEFORE DELETE ON jobs WHEN old.id = 'passed' BEGIN SELECT RAISE(ABORT, 'cut'); END"
        )
    monkeypatch.setattr(prune, "_BATCH", 1)
    with pytest.raises(IntegrityError):
        prune.prune(store, Settings(data_dir=tmp_path), int(time.time()) + 1)
    assert suites.page(store, None, (), 1, None).items[0].summary == "1 passed, 1 failed"
