"""Logs, as one JSON object a line on standard error."""

import logging

from pythonjsonlogger.json import JsonFormatter

from app.schemas.history import Record
from app.schemas.result import Status
from app.settings import Settings

_jobs = logging.getLogger("app.jobs")


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    renamed = {"levelname": "level", "name": "logger"}
    handler.setFormatter(JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=renamed, timestamp="time"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("app").setLevel(settings.log_level.upper())


def finished(result: Record) -> None:
    """A kernel's own text stays out: only a summary that the service wrote is logged."""
    fields = {"job_id": result.id, "status": result.status, "op": result.op, "language": result.language}
    ours = {"summary": result.summary} if result.status is Status.ERROR else {}
    _jobs.info("job finished", extra=fields | ours | {"suite_id": result.suite, "ms": result.timings_ms.get("total")})
