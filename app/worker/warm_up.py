"""Imported by the workers' fork server, so that they share the libraries and the compiled loops, and start at once."""

import numpy as np
import scipy.special  # noqa: F401

from app.sandbox.confine import libc
from app.worker import main  # noqa: F401
from app.worker.launch.buffer_view import digest
from app.worker.tensor_reports import tensor_reports
from ops.judging.compare import judge
from ops.judging.criterion import Criterion, TrialInputs
from ops.threads import Threads
from ops.warm_up import samples, simulate


def _run_every_loop(threads: Threads) -> None:
    digest(np.zeros(1, np.uint64), threads)
    for case, inputs in samples():
        simulate(case, inputs)
        outputs = {name: np.zeros(case.shapes[name], case.dtypes[name]) for name in case.outputs}
        tallies = judge(case, Criterion.of(case), TrialInputs(inputs), outputs, threads, with_stats=True)
        tensor_reports(case, inputs, tallies, threads)


with np.errstate(all="ignore"):
    _run_every_loop(Threads(1))
libc.malloc_trim(0)
