"""The worker's side of the process that runs a kernel."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.backends.base import Specialisation
from app.backends.devices import Device
from app.planning.plan import Plan
from app.sandbox import kernel_host, scratch
from app.sandbox.children import Child, SandboxError
from app.sandbox.limits import OverLimitError
from app.settings import usable_cores
from app.worker.build.kernel_build import Builds
from app.worker.errors import KernelError, UndecidedError
from app.worker.launch.buffers import Buffer, sparse_room
from app.worker.launch.endings import FAILED, Ending
from app.worker.launch.listener import Listener
from app.worker.launch.placement import Placement
from app.worker.resources import Resources
from kverify.results import Finding, FindingKind

_START_TIMEOUT_S = 60
_STACK_BYTES = 16 << 20  # for each of a kernel's threads
_DONE = re.compile(kernel_host.DONE + rb"(\d{1,18})")


class Elapsed(NamedTuple):
    """In nanoseconds."""

    reported: int
    """By the kernel's process, for the kernel alone."""
    observed: int
    """By the worker, from waking that process to its answer or, if it is timed, to stopping it."""


@dataclass
class _Running:
    child: Child
    base: int = 0
    """Of its windows' addresses. It reports that once it is ready."""
    windows: Sequence[tuple[int, ...]] = ()
    returned: bool = False
    """From its last launch."""
    frozen: bool = False
    loading: Specialisation | None = None
    loaded: Specialisation | None = None

    def resume(self) -> None:
        if self.frozen:
            self.child.thaw()
        self.returned = self.frozen = False


class KernelProcess:
    """One process serves all launches, so that stale state shows. After a fault, the next launch starts another."""

    def __init__(
        self,
        plan: Plan,
        resources: Resources,
        builds: Builds,
        device: Device,
        sanitizer: str | None = None,
    ) -> None:
        self._plan = plan
        self._resources = resources
        self._builds = builds
        self._device = device
        self._sanitizer = sanitizer
        timeout_s = plan.request.timeout_s * (plan.backend.sanitizer_slowdown if sanitizer else 1)
        self._listener = Listener(plan, resources, device, timeout_s)
        self._running: _Running | None = None
        self._first: Child | None = None
        self.account = self._listener.account
        self.extensions = self._listener.extensions

    @property
    def obstacle(self) -> str | None:
        return self._listener.obstacle

    @property
    def output(self) -> tuple[str, str]:
        """The first process's stdout and stderr. Later ones only repeat a failure."""
        return (self._first.stdout.text, self._first.stderr.text) if self._first else ("", "")

    def map(self, placement: Placement) -> None:
        """Make room for its buffers. The process maps them while the caller fills them."""
        if placement.extent > self._resources.arena.size:
            self.close()
            self._resources.grow_arena(placement.extent)
        self._resources.arena.used = max(self._resources.arena.used, placement.extent)
        self._running = running = self._running or self._start()
        if placement.windows != running.windows:
            running.windows = placement.windows
            running.child.send(("map", placement.windows))

    def load_ahead(self, placement: Placement) -> None:
        """After `map`: a new process loads a cached build while the caller does something else."""
        running, wanted = self._running, placement.specialisation
        if running and not running.base and running.loading is None and self._builds.is_cached(wanted):
            self._hand_over(running, wanted)

    def load(self, placement: Placement) -> None:
        """Wait for the build that fits its arguments and load it, unless that is done. Raises `KernelError`."""
        running = self._running
        assert running is not None
        while running.loaded != placement.specialisation:
            if running.loading is None:
                self._hand_over(running, placement.specialisation)
            running.base = running.base or self._await_start(running.child)
            reply = self._receive(running.child, "loading the kernel")
            if reply != kernel_host.LOADED:
                raise self._ended(running, reply, placement)
            running.loaded, running.loading = running.loading, None

    def _hand_over(self, running: _Running, wanted: Specialisation) -> None:
        running.child.send(("load",), [self._resources.sealed(self._builds.artifact(wanted))])
        running.loading = wanted
        running.resume()

    def launch(self, placement: Placement, *, timed: bool, config: int) -> Elapsed:
        """Run the kernel once. Until it is frozen, it can still change the shared memory. Raises `KernelError`."""
        running = self._running
        assert running is not None
        child, slack = running.child, _slack(placement.placed(running.base)) if self._sanitizer else ()
        try:
            child.watch()  # launches that are all short would otherwise never be looked at
        except OverLimitError as error:
            raise self._stopped(error) from None
        child.send(("launch", placement.arguments(running.base), slack, *placement.geometry, timed, config))
        started = time.perf_counter_ns()
        running.resume()
        reply = self._receive(child, "the launch", launching=True)
        if timed:
            child.pause()  # or it could answer first, and work afterwards
        observed = time.perf_counter_ns() - started
        done = _DONE.fullmatch(reply or b"")
        # Some sanitizers report, and then carry on.
        if not done or (self._sanitizer and self._ending(running, placement).sanitizer_finding()):
            raise self._ended(running, None if done else reply, placement)
        running.returned = True
        return Elapsed(min(int(done[1]), observed), observed)

    def freeze(self, placement: Placement) -> None:
        """Until the next launch. Raises `KernelError` if it has ended instead."""
        running = self._running
        if running and running.returned and not running.frozen:
            if not running.child.freeze():
                raise self._ended(running, None, placement)
            running.frozen = True

    def finish(self) -> None:
        """Let the process end by itself, so that a sanitizer has its last word. Raises `KernelError`."""
        if running := self._running:
            running.child.send(("exit",))
            running.resume()
            self._receive(running.child, "the sanitizer")
            self.close()
            running.child.raise_if_killed("the sanitizer")
            if self._sanitizer and (finding := self._ending(running, None).sanitizer_finding()):
                raise KernelError(finding)

    def close(self) -> None:
        if self._running:
            running, self._running = self._running, None
            # A GPU's next user needs its memory back, and a sanitizer's last words have to be read.
            if running.returned and not (self._device.is_gpu or self._sanitizer):
                self._resources.retire(running.child)
            else:
                running.child.end()

    def _start(self) -> _Running:
        arena = self._resources.arena
        child = self._resources.kernel_host(self._plan.backend, self._plan.program, self._sanitizer)
        windows = len(self._plan.case.shapes) + sum(arg.room is not None for arg in self._plan.args) + 1
        span = arena.size + windows * kernel_host.GUARD + sparse_room(self._plan)
        allowance = self._resources.settings.kernel_memory + 2 * self._plan.case.nbytes + usable_cores() * _STACK_BYTES
        on_gpu = self._device.is_gpu
        if not self._sanitizer:
            child.limits.memory = allowance + arena.size  # unconfined, it can fork
        child.send((span, allowance, self._device.address, on_gpu), [arena.descriptor])
        self._first = self._first or child
        return _Running(child)

    def _await_start(self, child: Child) -> int:
        try:
            reply = child.receive(_START_TIMEOUT_S)
        except TimeoutError:
            reply = None
        if not reply or not reply.startswith(kernel_host.READY):
            self.close()
            child.raise_if_killed("the kernel's process")
            raise SandboxError(f"the kernel's process did not start: {child.stderr.text.strip()}")
        return int(reply.removeprefix(kernel_host.READY))

    def _receive(self, child: Child, doing: str, *, launching: bool = False) -> bytes | None:
        try:
            return self._listener.reply(child, doing, launching=launching)
        except OverLimitError as error:
            raise self._stopped(error) from None
        except (KernelError, UndecidedError):
            self.close()
            raise

    def _stopped(self, error: OverLimitError) -> KernelError:
        self.close()
        self._listener.obstacle = f"the kernel {error}"
        return KernelError(Finding(kind=FindingKind.CRASH, message="it was stopped"))

    def _ending(self, running: _Running, placement: Placement | None) -> Ending:
        return Ending(self._plan, self._device, running.child, placement.placed(running.base) if placement else {})

    def _ended(self, running: _Running, reply: bytes | None, placement: Placement) -> KernelError:
        self._running, child, ending = None, running.child, self._ending(running, placement)
        if child.limits.folder and not FAILED.fullmatch(reply or b""):
            self._listener.obstacle = scratch.lack_of_room() or self.obstacle
        exit_code = child.end()
        if reply is None:
            child.raise_if_killed("the kernel's process")
        reported = ending.sanitizer_finding() if self._sanitizer else None
        return KernelError(reported or ending.finding(reply, exit_code))


def _slack(placed: Mapping[int, Buffer]) -> list[tuple[int, int]]:
    """The bytes before and after each tensor."""
    return [
        span
        for address, each in placed.items()
        for span in (
            (address - each.start, each.start),
            (address + each.length + each.overread, each.window_length - each.start - each.length - each.overread),
        )
    ]
