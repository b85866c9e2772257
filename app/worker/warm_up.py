"""Imported by the workers' fork server, so that they share the libraries and the compiled loops, and start at once."""

import mmap
import re
from pathlib import Path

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


def _unmap_compiler() -> None:
    """Loading the loops has mapped tens of megabytes of LLVM, which no worker needs. A use would map them again."""
    maps = Path("/proc/self/maps").read_bytes()
    for start, stop in re.findall(rb"^(\w+)-(\w+) r-xp .*/libllvmlite\.so$", maps, re.MULTILINE):
        libc.madvise(int(start, 16), int(stop, 16) - int(start, 16), mmap.MADV_DONTNEED)


with np.errstate(all="ignore"):
    _run_every_loop(Threads(1))
_unmap_compiler()
libc.malloc_trim(0)
