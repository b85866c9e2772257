"""One launch: fill the buffers, run the kernel, and see what it touched."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from app.planning.plan import Plan
from app.planning.signature import Geometry
from app.planning.variations import Arrangement
from app.schemas.result import Finding
from app.worker import scans
from app.worker.buffers import Buffer, Side, canary, distinct, lay_out, poison
from app.worker.diagnosis import faults
from app.worker.kernel_process import Elapsed, KernelProcess
from app.worker.memory import Memory
from app.worker.standard import WithGolden
from app.worker.stopwatch import Stopwatch
from app.worker.workshop import Workshop
from ops import Case, trials
from ops.dtypes import Array, bits
from ops.trials.plan import Kind, Trial


@dataclass(frozen=True)
class Setup:
    """All that a launch starts from."""

    case: Case
    trial: Trial
    side: Side
    poison_turn: int = 0
    canary_turn: int | None = 0
    """None fills the slack with zeros."""
    arrangement: Arrangement = field(default_factory=Arrangement)
    timed: bool = False

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.trial.name, self.arrangement.name]))

    def canary(self, buffer: Buffer, position: int) -> int:
        """Each buffer has its own, so that copying one's slack to another's shows."""
        return 0 if self.canary_turn is None else canary(buffer.dtype, self.canary_turn + position)

    def with_other_poison(self) -> "Setup":
        return replace(self, poison_turn=self.poison_turn + 1)


@dataclass(frozen=True)
class Launched:
    setup: Setup
    inputs: Mapping[str, Array]
    """The worker's own copy, valid until another trial is drawn."""
    outputs: Mapping[str, Array]
    """Views of the shared memory, valid until the next launch."""
    findings: list[Finding]
    """Stray writes."""
    elapsed: Elapsed


class Rig:
    def __init__(
        self, plan: Plan, workshop: Workshop, process: KernelProcess, stopwatch: Stopwatch, memory: Memory | None = None
    ) -> None:
        self._memory = memory
        self.plan = plan
        self.process = process
        self.threads = workshop.threads
        self.stopwatch = stopwatch
        self._workshop = workshop
        self._drawn: tuple[Case, Trial] | None = None
        self._inputs: dict[str, Array] = {}
        self._arranged: tuple[Case, Arrangement] | None = None
        self._scalars: list[int | float | None] = []
        self._geometry = Geometry()
        self._buffers: dict[Side, dict[str, Buffer]] = {}

    def launch(self, setup: Setup) -> Launched:
        """Raises `KernelError` unless the kernel returns."""
        with self.stopwatch.stage("inputs"):
            buffers = self._arrange(setup)
            self.process.map(buffers)
            inputs = self.inputs(setup)
            views = self._fill(setup, buffers, inputs)
        self.process.load(buffers)
        with self.stopwatch.stage("launch"):
            elapsed = self.process.launch(buffers, self._scalars, self._geometry, timed=setup.timed)
        with self.stopwatch.stage("judge"):
            findings = self._stray_writes(setup, buffers, inputs, views)
        return Launched(
            setup, inputs, {name: views[buffers[name].name] for name in setup.case.outputs}, findings, elapsed
        )

    def inputs(self, setup: Setup) -> dict[str, Array]:
        if setup.trial.kind is Kind.UPLOADED:
            assert self.plan.uploaded is not None
            given = self.plan.uploaded.inputs
            tensors = {
                name: given[name] if name in given else self._generated(setup)[name] for name in setup.case.inputs
            }
            return WithGolden(tensors, self.plan.uploaded.expected)
        return self._generated(setup)

    def _generated(self, setup: Setup) -> dict[str, Array]:
        if self._memory and (kept := self._memory.inputs(setup.case, setup.trial)):
            return kept
        if self._drawn != (setup.case, setup.trial):
            reusable = self._inputs if self._drawn and self._drawn[0] is setup.case else None
            self._inputs = trials.draw(setup.case, setup.trial, self.plan.seed, reusable, self.threads.map)
            self._drawn = (setup.case, setup.trial)
        return self._inputs

    def copy(self, tensor: Array) -> Array:
        copied = np.empty(tensor.shape, tensor.dtype)
        self._assign(copied, tensor)
        return copied

    def same(self, first: Array, second: Array) -> bool:
        """Bit for bit."""
        left, right = (bits(each).ravel() for each in (first, second))
        return not any(
            self.threads.over(
                lambda chunk: scans.differ(*(each[chunk].view(np.uint8) for each in (left, right))), left.size
            )
        )

    def _arrange(self, setup: Setup) -> dict[str, Buffer]:
        if self._arranged != (setup.case, setup.arrangement):
            scope = self.plan.scope(setup.case, setup.arrangement.strides)
            self._scalars = [None if arg.expression is None else arg.scalar(scope) for arg in self.plan.args]
            self._geometry = self.plan.geometry(scope, setup.case)
            self._arranged, self._buffers = (setup.case, setup.arrangement), {}
        if setup.side not in self._buffers:
            self._buffers[setup.side] = lay_out(setup.case, self.plan.kernel, setup.arrangement, setup.side)
        return self._buffers[setup.side]

    def _fill(self, setup: Setup, buffers: Mapping[str, Buffer], inputs: Mapping[str, Array]) -> dict[str, Array]:
        memory, views = self._workshop.arena.bytes, {}
        for position, buffer in enumerate(distinct(buffers)):
            for part in buffer.slack:
                buffer.window(memory)[part] = setup.canary(buffer, position)
            view = views[buffer.name] = buffer.view(memory)
            self._assign(
                view, inputs[buffer.name] if buffer.name in inputs else poison(buffer.dtype, setup.poison_turn)
            )
        return views

    def _assign(self, target: Array, source: Array | int) -> None:
        if not target.flags.c_contiguous:
            bits(target)[...] = source if isinstance(source, int) else bits(source)
            return
        flat = source if isinstance(source, int) else bits(source).ravel()
        self.threads.over(partial(_assign_chunk, bits(target).reshape(-1), flat), target.size)

    def _stray_writes(
        self, setup: Setup, buffers: Mapping[str, Buffer], inputs: Mapping[str, Array], views: Mapping[str, Array]
    ) -> list[Finding]:
        memory, findings = self._workshop.arena.bytes, []
        for position, buffer in enumerate(distinct(buffers)):
            mark = setup.canary(buffer, position)
            if any((buffer.window(memory)[part] != mark).any() for part in buffer.slack):
                findings.append(faults.overwritten_slack(buffer, buffer.window(memory), mark))
            read_only = buffer.name in inputs and buffer.name not in self.plan.kernel.inplace.values()
            if read_only and not self.same(views[buffer.name], inputs[buffer.name]):
                findings.append(faults.modified_input(buffer.name, inputs[buffer.name], views[buffer.name]))
        return findings


def _assign_chunk(target: Array, source: Array | int, chunk: slice) -> None:
    target[chunk] = source if isinstance(source, int) else source[chunk]
