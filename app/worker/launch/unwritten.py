"""Finding the output elements that a kernel never wrote."""

import contextlib
from collections.abc import Mapping

import numpy as np

from app.worker.errors import KernelError
from app.worker.launch.buffers import poison
from app.worker.launch.launcher import Launched, Launcher
from app.worker.launch.setup import Setup
from app.worker.regions import error_map, locate, share_of
from kverify.results import Finding, FindingKind
from ops.blocks import chunks
from ops.dtypes import Array, bits


def keep_poisoned(launcher: Launcher, launched: Launched, marks: Mapping[str, Array]) -> None:
    """Clears each output's marks, except where it still holds what it held before the launch."""
    for name, marked in marks.items():
        output = launched.outputs[name]
        if name in launcher.plan.kernel.inplace:
            marked[...] = False
            continue
        for some, held in chunks(marked, bits(output), writing=True):
            np.logical_and(some, held == poison(output.dtype, launched.setup.poison_turn), out=some)


def confirm_unwritten(launcher: Launcher, setup: Setup, marks: Mapping[str, Array]) -> None:
    """Keeps the marks of the elements that keep another poison too: a small integer can equal one by chance."""
    if any(each.any() for each in marks.values()):
        with contextlib.suppress(KernelError):
            keep_poisoned(launcher, launcher.launch(setup.with_other_poison()), marks)


def unwritten_finding(name: str, marks: Array) -> Finding:
    where, count = locate(marks), int(np.count_nonzero(marks))
    parts = [name, f"{share_of(marks)} {'was' if count == 1 else 'were'} never written", where]
    return Finding(
        kind=FindingKind.UNWRITTEN_OUTPUT,
        message=": ".join(filter(None, parts)),
        tensor=name,
        count=count,
        where=where,
        error_map=error_map(marks),
    )
