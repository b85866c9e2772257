"""Running a suite with no server: the same service, on a store that lasts as long as the command."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from app.dispatch.service import Service, running
from app.settings import Settings
from app.store import suites
from app.suites.expansion import Fields


class LocalService:
    """The calls of `Client` that a run needs."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def submit_suite(self, suite: Fields) -> Fields:
        return self.suite(self._service.submit_suite(suite))

    def suite(self, suite_id: str, since: int = 0) -> Fields:
        return _parsed(suites.run_json(self._service.store, suite_id, since))

    def result(self, job_id: str) -> Fields:
        return _parsed(self._service.store.result_json(job_id))

    def cancel_suite(self, suite_id: str) -> None:
        self._service.cancel_suite(suite_id)


def _parsed(text: str | None) -> Fields:
    assert text is not None
    return dict(json.loads(text))


@contextlib.contextmanager
def local_service(settings: Settings) -> Iterator[LocalService]:
    with tempfile.TemporaryDirectory(prefix="kverify-") as folder, running(settings, Path(folder)) as service:
        yield LocalService(service)
