"""Verifying in the calling process, with no service and no store."""

import contextlib

from app.planning.admission import admit
from app.planning.plan import check_ahead
from app.schemas.report import Report
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.main import verify
from app.worker.resources import Resources
from kverify.results import Result


def verify_in_process(request: VerifyRequest, settings: Settings) -> Result:
    """Raises `SpecError` and `SandboxError`."""
    admission = admit(request, settings)
    check_ahead(admission)
    queued = admission.queued_result()
    with contextlib.closing(Resources(settings)) as resources:
        verdict, _ = verify(request, resources)
    report = Report.of(verdict)
    return Result.model_validate_json(report.details.json_with(report.outline(queued)))
