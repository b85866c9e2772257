"""What launching a failed trial again, with one thing changed at a time, shows about the cause."""

import contextlib
import enum
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from app.worker.buffers import poison
from app.worker.diagnosis.evidence import Evidence
from app.worker.kernel_process import KernelError
from app.worker.rig import Rig, Setup
from app.worker.standard import distance
from ops.blocks import part
from ops.dtypes import Array, bits, widened


class Cause(enum.Enum):
    VARIES = enum.auto()
    READS_OUTPUT = enum.auto()
    READS_SLACK = enum.auto()
    KEEPS_STATE = enum.auto()


def unwritten(rig: Rig, setup: Setup, outputs: Mapping[str, Array], marks: Mapping[str, Array]) -> dict[str, Array]:
    """By output, the wrong elements that keep two different poisons: a small integer can equal one by chance."""

    def poisoned(name: str, output: Array, turn: int) -> Array:
        return np.asarray(name not in rig.plan.kernel.inplace and bits(output) == poison(output.dtype, turn))

    found = {
        name: np.asarray(marks[name] & poisoned(name, output, setup.poison_turn)) for name, output in outputs.items()
    }
    if any(each.any() for each in found.values()):
        with contextlib.suppress(KernelError):
            again = rig.launch(setup.with_other_poison())
            for name, output in again.outputs.items():
                found[name] &= poisoned(name, output, again.setup.poison_turn)
    return found


def cause(rig: Rig, setup: Setup, evidence: Evidence) -> Cause | None:
    def relaunched(changed: Setup) -> Array:
        output = rig.launch(changed).outputs[evidence.name]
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
        rig.process.close()
        return (
            None
            if evidence.standard.wrong(relaunched(setup), evidence.expected, evidence.dtype).any()
            else Cause.KEEPS_STATE
        )
    except KernelError:
        return Cause.VARIES
