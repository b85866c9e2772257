"""Verifying in the calling process, with no service and no store."""

import contextlib

from app.planning.plan import make_plan
from app.schemas.request import VerifyRequest
from app.schemas.result import Result
from app.settings import Settings
from app.worker.process import verify
from app.worker.workshop import Workshop


def verify_alone(request: VerifyRequest, settings: Settings) -> Result:
    """Raises `SpecError` and `SandboxError`."""
    queued = make_plan(request, settings).queued_result()
    with contextlib.closing(Workshop(settings)) as workshop:
        verdict, _ = verify(request, workshop)
    return queued.concluded(verdict)
