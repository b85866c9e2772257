"""Logs, as one JSON object a line on standard error."""

import logging
import threading
from contextvars import ContextVar

from pythonjsonlogger.json import JsonFormatter

from app.schemas.history import Record
from app.schemas.report import Details
from app.settings import Settings
from kverify.results import Status
from ops.scoped import Scoped

logger = logging.getLogger(__name__)
_jobs = logging.getLogger("app.jobs")
_job_id: ContextVar[str | None] = ContextVar("job_id", default=None)


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    renamed = {"levelname": "level", "name": "logger"}
    handler.setFormatter(JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=renamed, timestamp="time"))
    handler.addFilter(_name_job)
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("app").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    threading.excepthook = lambda ended: logger.critical("a thread ended", exc_info=ended.exc_value)


def about(job_id: str | None) -> Scoped[str | None]:
    """Whatever this thread logs meanwhile names the job."""
    return Scoped(_job_id, job_id)


def _name_job(record: logging.LogRecord) -> bool:
    if job_id := _job_id.get():
        vars(record).setdefault("job_id", job_id)
    return True


def finished(result: Record, details: Details) -> None:
    """A kernel's own text stays out: only a summary that the service wrote is logged."""
    fields = {"job_id": result.id, "status": result.status, "op": result.op, "language": result.language}
    ours = {"summary": result.summary} if result.status is Status.ERROR else {}
    _jobs.info("job finished", extra=fields | ours | {"suite_id": result.suite, "ms": details.figures["total_ms"]})
