"""One launch: fill the buffers, run the kernel, and see what it touched."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from app.planning.plan import Plan
from app.planning.signature import Geometry
from app.planning.variations import Arrangement
from app.sandbox.arena import Arena
from app.schemas.result import Finding
from app.worker.buffers import Buffer, Side, canary, distinct, extent, lay_out, poison
from app.worker.diagnosis import faults
from app.worker.kernel_process import Elapsed, KernelProcess
from app.worker.memory import Memory
from app.worker.mounts import Digest, Mount, assign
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
    outputs: Mapping[str, Array]
    """Both may be views of the buffers, valid until the next launch."""
    findings: list[Finding]
    """Stray writes."""
    elapsed: Elapsed
    digests: Mapping[str, Digest]
    """Of the buffers that the kernel may only read."""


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
        self._kept_mounts: dict[tuple[Side, Arena | None], dict[str, Mount]] = {}
        self._mounts: dict[str, Mount] = {}
        """Of the last launch."""
        self._copy: Array | None = None

    def launch(self, setup: Setup) -> Launched:
        """Raises `KernelError` unless the kernel returns."""
        with self.stopwatch.stage("inputs"):
            buffers = self.buffers(setup)
            self.process.map(buffers)
            self._copy = self._copy_for(setup, buffers)
            if self._copy is None:
                self.process.freeze(buffers)
            self._mounts = self._mounted(setup, buffers)
            for position, mount in enumerate(self._mounts.values()):
                mount.surround(setup.canary(mount.buffer, position))
            inputs = self._inputs_in_place(setup)
            self._write(setup, inputs, self._mounts)
            read_only = (name for name in inputs if name not in self.plan.kernel.inplace.values())
            digests = {name: self._mounts[name].digest() for name in read_only}
        return self._run(setup, inputs, digests)

    def launch_again(self, last: Launched) -> Launched:
        """The last launch, which had no findings, with another poison. Its inputs are still in place."""
        setup = last.setup.with_other_poison()
        with self.stopwatch.stage("inputs"):
            self._write(setup, last.inputs, [name for name in self._mounts if name not in last.digests])
        return self._run(setup, last.inputs, last.digests)

    def output_digests(self, last: Launched) -> list[Digest]:
        return [mount.digest() for name, mount in self._mounts.items() if name not in last.digests]

    def _copy_for(self, setup: Setup, buffers: Mapping[str, Buffer]) -> Array | None:
        """The worker only reads and writes bytes that the kernel can't change: its own copy, or else the shared memory
        while the process is frozen. Small buffers are quicker to copy. A timed kernel must not see its inputs early."""
        room, needed = self._workshop.private_bytes, extent(buffers)
        return room[:needed] if needed <= room.size and not setup.timed else None

    def _mounted(self, setup: Setup, buffers: Mapping[str, Buffer]) -> dict[str, Mount]:
        arena = self._workshop.arena
        key, memory = ((setup.side, arena), arena.bytes) if self._copy is None else ((setup.side, None), self._copy)
        if key not in self._kept_mounts:
            self._kept_mounts[key] = {each.name: Mount(each, memory, self.threads) for each in distinct(buffers)}
        return self._kept_mounts[key]

    def _run(self, setup: Setup, inputs: Mapping[str, Array], digests: Mapping[str, Digest]) -> Launched:
        buffers = self.buffers(setup)
        shared = self._workshop.arena.bytes[: extent(buffers)]
        if self._copy is not None:
            shared[:] = self._copy
        self.process.load(buffers)
        with self.stopwatch.stage("launch"):
            elapsed = self.process.launch(buffers, self._scalars, self._geometry, timed=setup.timed)
            if self._copy is None:
                self.process.freeze(buffers)
            else:
                self._copy[:] = shared
        with self.stopwatch.stage("judge"):
            findings = self._stray_writes(setup, digests)
        outputs = {name: self._mounts[buffers[name].name].view for name in setup.case.outputs}
        return Launched(setup, self.inputs(setup) if findings else inputs, outputs, findings, elapsed, digests)

    def _inputs_in_place(self, setup: Setup) -> dict[str, Array]:
        """Drawn straight into their buffers, unless they are at hand already or have to outlast the launch."""
        case, trial = setup.case, setup.trial
        if self._memory or trial.kind is Kind.UPLOADED or self._drawn == (case, trial) or setup.arrangement.strides:
            return self.inputs(setup)
        views = {name: self._mounts[name].view for name in case.inputs}
        kept = {name: np.empty_like(views[name]) for name in self.plan.kernel.inplace.values()}
        return trials.draw(case, trial, self.plan.seed, views | kept, self.threads.map)

    def _write(self, setup: Setup, inputs: Mapping[str, Array], names: Iterable[str]) -> None:
        for name in names:
            view = self._mounts[name].view
            if inputs.get(name) is not view:
                assign(view, inputs[name] if name in inputs else poison(view.dtype, setup.poison_turn), self.threads)

    def inputs(self, setup: Setup) -> dict[str, Array]:
        """The worker's own copy, valid until this is asked for another trial."""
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

    def buffers(self, setup: Setup) -> dict[str, Buffer]:
        if self._arranged != (setup.case, setup.arrangement):
            scope = self.plan.scope(setup.case, setup.arrangement.strides)
            self._scalars = [None if arg.expression is None else arg.scalar(scope) for arg in self.plan.args]
            self._geometry = self.plan.geometry(scope, setup.case)
            self._arranged, self._buffers, self._kept_mounts = (setup.case, setup.arrangement), {}, {}
        if setup.side not in self._buffers:
            self._buffers[setup.side] = lay_out(setup.case, self.plan.kernel, setup.arrangement, setup.side)
        return self._buffers[setup.side]

    def _stray_writes(self, setup: Setup, digests: Mapping[str, Digest]) -> list[Finding]:
        findings = []
        for position, (name, mount) in enumerate(self._mounts.items()):
            if name in digests and mount.digest() == digests[name]:
                continue
            if not mount.is_surrounded_by(mark := setup.canary(mount.buffer, position)):
                findings.append(faults.overwritten_slack(mount.buffer, mount.window, mark))
            if name in digests and (bits(drawn := self.inputs(setup)[name]) != bits(mount.view)).any():
                findings.append(faults.modified_input(name, drawn, mount.view))
        return findings
