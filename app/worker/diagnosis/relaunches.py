"""What launching a failed trial again, with one thing changed at a time, shows about the cause."""

import contextlib
import enum
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from app.worker.diagnosis.evidence import Evidence
from app.worker.errors import KernelError
from app.worker.launch.buffers import poison
from app.worker.launch.launcher import Launched, Launcher
from app.worker.launch.setup import Setup
from ops.blocks import part
from ops.dtypes import Array, bits, widened
from ops.judging.criterion import distance


class Cause(enum.Enum):
    VARIES = enum.auto()
    READS_OUTPUT = enum.auto()
    READS_SLACK = enum.auto()
    KEEPS_STATE = enum.auto()


def keep_poisoned(launcher: Launcher, launched: Launched, marks: Mapping[str, Array]) -> None:
    """Clears each output's marks, except where it still holds what it held before the launch."""
    for name, marked in marks.items():
        output = launched.outputs[name]
        if name in launcher.plan.kernel.inplace:
            marked[...] = False
        else:
            np.equal(bits(output), poison(output.dtype, launched.setup.poison_turn), out=marked, where=marked)


def confirm_unwritten(launcher: Launcher, setup: Setup, marks: Mapping[str, Array]) -> None:
    """Keeps the marks of the elements that keep another poison too: a small integer can equal one by chance."""
    if any(each.any() for each in marks.values()):
        with contextlib.suppress(KernelError):
            keep_poisoned(launcher, launcher.launch(setup.with_other_poison()), marks)


def cause(launcher: Launcher, setup: Setup, evidence: Evidence) -> Cause | None:
    def relaunched(changed: Setup) -> Array:
        output = launcher.launch(changed).outputs[evidence.name]
        return widened(part(output, evidence.block[evidence.name]))

    def differs(changed: Setup) -> bool:
        """By more than two honest results could, as atomics make them."""
        again, before = relaunched(changed), evidence.got
        alike = (
            (distance(again, before) <= 2 * evidence.expected.bound)
            | (again == before)
            | np.isnan(again) & np.isnan(before)
        )
        return bool((evidence.wrong & ~alike).any())

    try:
        if differs(setup):
            return Cause.VARIES
        changes = {Cause.READS_OUTPUT: setup.with_other_poison(), Cause.READS_SLACK: replace(setup, canary_turn=None)}
        for found, changed in changes.items():
            if differs(changed):
                # A race that shows now and then would look the same once, but hardly twice.
                return found if not differs(setup) and differs(changed) else Cause.VARIES
        launcher.process.close()
        return (
            None
            if evidence.criterion.wrong(relaunched(setup), evidence.expected, evidence.dtype).any()
            else Cause.KEEPS_STATE
        )
    except KernelError:
        return Cause.VARIES
