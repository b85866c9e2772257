"""Imported by the workers' fork server, so that they share the libraries and the compiled loops, and start at once."""

import os
import sys

import numpy as np
import scipy.special  # noqa: F401

from app.sandbox.confine import libc
from app.worker import main  # noqa: F401
from app.worker.launch.buffer_view import digest
from app.worker.tensor_reports import tensor_reports
from ops import jit
from ops.judging.compare import judge
from ops.judging.criterion import Criterion, TrialInputs
from ops.threads import Threads
from ops.warm_up import samples

_RESTARTED = "KVERIFY_WARM_UP_RESTARTED"


def _run_every_loop(threads: Threads) -> None:
    digest(np.zeros(1, np.uint64), threads)
    for case, inputs in samples():
        outputs = {name: np.zeros(case.shapes[name], case.dtypes[name]) for name in case.outputs}
        tallies = judge(case, Criterion.of(case), TrialInputs(inputs), outputs, threads, with_stats=True)
        tensor_reports(case, inputs, tallies, threads)


with np.errstate(all="ignore"):
    _run_every_loop(Threads(1))
# Compiling leaves 70 MB behind in every worker. A new start finds the loops in the cache.
if jit.compiled_anew() and not os.environ.get(_RESTARTED):
    os.execve(sys.executable, sys.orig_argv, os.environ | {_RESTARTED: "1"})
libc.malloc_trim(0)
