"""What launching a failed trial again, with one thing changed at a time, shows about the cause."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from app.worker.buffers import poison
from app.worker.judge import judge
from app.worker.kernel_process import KernelError
from app.worker.rig import Launched, Rig, Setup
from app.worker.standard import Standard
from ops.dtypes import Array, bits


@dataclass
class Causes:
    unwritten: dict[str, Array] = field(default_factory=dict)
    """By output, the wrong elements that kept two different poisons."""
    varies: bool = False
    reads_output: bool = False
    reads_slack: bool = False
    stale: bool = False
    """A new process gets this trial right."""


def investigate(
    rig: Rig, setup: Setup, standard: Standard, outputs: Mapping[str, Array], marks: Mapping[str, Array]
) -> Causes:
    """`outputs` is a copy of the failed launch's, and `marks` has its wrong elements."""
    causes = Causes()

    def changed(launched: Launched) -> bool:
        return any(
            ((bits(outputs[name]) != bits(output)) & marks[name] & ~causes.unwritten[name]).any()
            for name, output in launched.outputs.items()
        )

    for name, output in outputs.items():
        poisoned = name not in rig.plan.kernel.inplace and bits(output) == poison(output.dtype, setup.poison_turn)
        causes.unwritten[name] = np.asarray(marks[name] & poisoned)
    try:
        other = rig.launch(setup.with_other_poison())
        for name, output in other.outputs.items():
            # A small integer can equal the poison by chance, but not twice.
            causes.unwritten[name] &= bits(output) == poison(output.dtype, other.setup.poison_turn)
        if not any((marks[name] & ~causes.unwritten[name]).any() for name in marks):
            return causes
        after_other_poison = changed(other)
        causes.varies = changed(rig.launch(setup))
        if not causes.varies:
            causes.reads_output = after_other_poison
            causes.reads_slack = changed(rig.launch(replace(setup, canary_turn=setup.canary_turn + 1)))
        rig.process.close()
        fresh = rig.launch(setup)
        tallies = judge(setup.case, standard, fresh.inputs, fresh.outputs, rig.threads)
        causes.stale = not any(tally.wrong for tally in tallies.values())
    except KernelError:
        causes.varies = True
    return causes
