"""One launch: fill the buffers, run the kernel, and see what it touched."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.planning.plan import Plan
from app.planning.variations import Arrangement
from app.worker.launch import faults
from app.worker.launch.buffer_view import BufferView, Digest
from app.worker.launch.buffers import poison
from app.worker.launch.inputs import InputSource
from app.worker.launch.kernel_process import Elapsed, KernelProcess
from app.worker.launch.placement import Placement, Placements
from app.worker.launch.setup import Setup
from app.worker.resources import Resources
from app.worker.stopwatch import Stopwatch
from kverify.results import Finding
from ops import Case
from ops.dtypes import Array, bits
from ops.judging import TrialInputs
from ops.trials import Trial


class _Filled(NamedTuple):
    """Buffers that hold a trial's inputs."""

    placement: Placement
    views: Mapping[str, BufferView]
    private: Array | None
    """The bytes behind the views, if those are a copy of the shared memory and not that itself."""
    inputs: TrialInputs
    digests: Mapping[str, Digest]
    """Of the buffers that the kernel may only read."""

    @property
    def writable(self) -> list[str]:
        return [name for name in self.views if name not in self.digests]


@dataclass
class Launched:
    """Its tensors lie in the buffers, so they last until the next launch. Whoever needs them longer takes a copy."""

    setup: Setup
    inputs: TrialInputs
    outputs: Mapping[str, Array]
    findings: list[Finding]
    """Stray writes."""
    elapsed: Elapsed
    filled: _Filled

    def output_digests(self) -> list[Digest]:
        return [self.filled.views[name].digest() for name in self.filled.writable if name in self.setup.case.shapes]


class Refusal(NamedTuple):
    """A launch that only `thorough` asked for, and that the kernel or the device turned down."""

    setup: Setup
    message: str
    by_kernel: bool


class Launcher:
    """It lasts for one job. No launch depends on what it keeps from an earlier one."""

    def __init__(
        self,
        plan: Plan,
        resources: Resources,
        process: KernelProcess,
        source: InputSource,
        stopwatch: Stopwatch,
        config: int = 0,
    ) -> None:
        """`config` is the one that a PyTorch kernel's autotuners take."""
        self._config = config
        self.plan = plan
        self.process = process
        self.threads = resources.threads
        self.stopwatch = stopwatch
        self._resources = resources
        self._source = source
        self._overwritten = {*plan.kernel.inplace.values(), *plan.kernel.overwrites}
        self._placements: Placements | None = None
        self._drawn: dict[tuple[Case, Trial], TrialInputs] = {}
        self.refused: list[Refusal] = []

    def has_refused(self, case: Case, arrangement: Arrangement | None = None) -> bool:
        return any(
            setup.case is case and (not setup.arrangement.strides or setup.arrangement == arrangement)
            for setup, _, _ in self.refused
        )

    def with_source(self, source: InputSource) -> "Launcher":
        return Launcher(self.plan, self._resources, self.process, source, self.stopwatch, self._config)

    def with_config(self, config: int) -> "Launcher":
        return Launcher(self.plan, self._resources, self.process, self._source, self.stopwatch, config)

    def inputs(self, setup: Setup, into: dict[str, Array] | None = None) -> TrialInputs:
        """Apart from the buffers, so that no launch changes them, unless those are given as `into`."""
        return self._source.get(setup.case, setup.trial, into)

    def placement(self, setup: Setup) -> Placement:
        latest = self._placements
        if latest is None or (latest.case, latest.arrangement) != (setup.case, setup.arrangement):
            latest = self._placements = Placements(self.plan, setup.case, setup.arrangement)
        return latest[setup.side]

    def prepare(self, setups: Sequence[Setup]) -> Mapping[tuple[Case, Trial], TrialInputs]:
        """For launches to come, of one case. Small inputs are drawn now and returned, while the kernel builds and its
        process starts. One after another, they also take half the time."""
        placement = self.placement(setups[0])
        if placement.extent <= self._resources.private_bytes.size:
            with self.stopwatch.stage("inputs"):
                self.process.map(placement)
                self.process.load_ahead(placement)
                self._drawn = {(each.case, each.trial): self.inputs(each) for each in setups}
        return self._drawn

    def launch(self, setup: Setup) -> Launched:
        """Raises `KernelError` unless the kernel returns."""
        with self.stopwatch.stage("inputs"):
            filled = self._fill(setup)
        return self._run(setup, filled)

    def launch_again(self, last: Launched) -> Launched:
        """The last launch, which had no findings, with another poison. Its inputs are still in place."""
        setup = last.setup.with_other_poison()
        with self.stopwatch.stage("inputs"):
            self._write(setup, last.filled.views, last.inputs, last.filled.writable)
        return self._run(setup, last.filled)

    def _fill(self, setup: Setup) -> _Filled:
        """The worker only reads and writes bytes that the kernel can't change: its own copy, or else the shared memory
        while the process is frozen. Small buffers are quicker to copy. A timed kernel must not see its inputs early."""
        placement, room = self.placement(setup), self._resources.private_bytes
        self.process.map(placement)
        private = room[: placement.extent] if placement.extent <= room.size and not setup.timed else None
        if private is None:
            self.process.freeze(placement)
        views = placement.views(self._resources.arena.bytes if private is None else room, self.threads)
        for position, view in enumerate(views.values()):
            view.surround(setup.canary(view.buffer, position))
        inputs = self._drawn.get((setup.case, setup.trial)) or self._draw(setup, views)
        self._write(setup, views, inputs, views)
        digests = {name: views[name].digest() for name in setup.case.inputs if name not in self._overwritten}
        return _Filled(placement, views, private, inputs, digests)

    def _draw(self, setup: Setup, views: Mapping[str, BufferView]) -> TrialInputs:
        """Straight into their buffers, unless they have to outlast the launch."""
        if setup.arrangement.strides:
            return self.inputs(setup)
        into = {name: views[name].tensor for name in setup.case.inputs}
        into |= {name: np.empty_like(into[name]) for name in self._overwritten}
        return self.inputs(setup, into)

    def _write(self, setup: Setup, views: Mapping[str, BufferView], inputs: TrialInputs, names: Iterable[str]) -> None:
        for name in names:
            view, given = views[name], inputs.tensors.get(name)
            if given is None:
                view.assign(0 if view.buffer.zeroed else poison(view.buffer.dtype, setup.poison_turn))
            elif given is not view.tensor:
                view.assign(given)

    def _run(self, setup: Setup, filled: _Filled) -> Launched:
        placement = filled.placement
        shared = self._resources.arena.bytes[: placement.extent]
        if filled.private is not None:
            shared[:] = filled.private
        self.process.load(placement)
        with self.stopwatch.stage("launch"):
            elapsed = self.process.launch(placement, timed=setup.timed, config=self._config)
            if filled.private is None:
                self.process.freeze(placement)
            else:
                filled.private[:] = shared
        with self.stopwatch.stage("judge"):
            changed = [name for name, before in filled.digests.items() if filled.views[name].digest() != before]
            inputs = self.inputs(setup) if changed else filled.inputs
            findings = _stray_writes(setup, filled, changed, inputs.tensors)
        outputs = {name: filled.views[placement.buffers[name].name].tensor for name in setup.case.outputs}
        return Launched(setup, inputs, outputs, findings, elapsed, filled)


def _stray_writes(setup: Setup, filled: _Filled, changed: list[str], originals: Mapping[str, Array]) -> list[Finding]:
    """`changed` names the buffers that the kernel may only read, and that have changed."""
    findings = []
    for position, (name, view) in enumerate(filled.views.items()):
        if name in filled.digests and name not in changed:
            continue
        if not view.is_surrounded_by(mark := setup.canary(view.buffer, position)):
            findings.append(faults.overwritten_slack(view.buffer, view.window, mark))
        if name in changed and (bits(originals[name]) != bits(view.tensor)).any():
            findings.append(faults.modified_input(name, originals[name], view.tensor))
    return findings
