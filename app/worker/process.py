"""A worker process: it takes one request at a time from its parent, and answers with a verdict."""

import gc
import logging
import sys
from multiprocessing.connection import Connection

import numpy as np

from app.planning.plan import make_plan
from app.sandbox.children import SandboxError
from app.sandbox.confine import die_with_parent
from app.schemas.request import BuildRequest, VerifyRequest
from app.schemas.result import BuildResult, Status, Verdict
from app.settings import Settings
from app.worker.build import build_only
from app.worker.job import Job
from app.worker.tuning import tune
from app.worker.workshop import Workshop

logger = logging.getLogger(__name__)


def verify(request: VerifyRequest, workshop: Workshop) -> tuple[Verdict, bytes | None]:
    """The verdict and, for a failure, its reproducer. A fault of ours is an `error`, never the kernel's."""
    try:
        with np.errstate(all="ignore"):  # NaN and overflow are what the trials are made of
            plan = make_plan(request, workshop.settings)
            with workshop.locks.using(plan.devices) as device:
                return tune(plan, workshop, device) if plan.candidates else Job(plan, workshop, device).run()
    except Exception as error:
        logger.exception("a job ended in an error")
        summary = f"the service could not finish this job: {str(error) or type(error).__name__}"
        return Verdict(status=Status.ERROR, summary=summary, sandbox=workshop.settings.sandbox), None


def build(request: BuildRequest, workshop: Workshop) -> BuildResult:
    try:
        with workshop.locks.working():
            return build_only(make_plan(request, workshop.settings), workshop)
    except Exception as error:
        logger.exception("a build ended in an error")
        summary = f"the service could not finish this build: {str(error) or type(error).__name__}"
        return BuildResult(status="error", summary=summary)


def main(parent: Connection) -> None:
    die_with_parent()
    settings: Settings = parent.recv()
    try:
        workshop = Workshop(settings)
    except SandboxError as error:
        parent.send(str(error))
        return
    # Loads the compiled loops and shows that the whole path works, before any caller waits on it.
    trial_run, _ = verify(VerifyRequest(op="bias_add", shape=[3, 5]), workshop)
    parent.send(None if trial_run.status is Status.PASSED else f"a bundled kernel did not pass: {trial_run.summary}")
    gc.freeze()
    try:
        while True:
            with workshop.locks.working():
                workshop.tidy()
            request = parent.recv()
            parent.send(
                (build(request, workshop), None) if isinstance(request, BuildRequest) else verify(request, workshop)
            )
    except (EOFError, ConnectionError):
        workshop.close()


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
