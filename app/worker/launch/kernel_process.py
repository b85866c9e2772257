"""The worker's side of the process that runs a kernel."""

import os
import re
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from app.backends.base import Specialisation
from app.backends.devices import Device
from app.backends.project import at_place
from app.planning.plan import Plan
from app.planning.signature import Geometry
from app.sandbox import kernel_host, scratch
from app.sandbox.arena import sealed_copy
from app.sandbox.children import Child, SandboxError
from app.sandbox.limits import OverLimitError
from app.settings import usable_cores
from app.worker.build.extensions import Extensions
from app.worker.errors import KernelError, UndecidedError
from app.worker.launch import faults, virtual
from app.worker.launch.account import Account
from app.worker.launch.buffers import Buffer, distinct, extent, guard, sparse_room
from app.worker.launch.deadline import Deadline
from app.worker.resources import Resources
from kverify.results import Finding, FindingKind, Status
from ops.dtypes import name_of

_START_TIMEOUT_S = 60
_GIVE_WAY_AFTER_S = 0.1
_STACK_BYTES = 16 << 20  # for each of a kernel's threads
_FAULT = struct.Struct("8xQqqq")  # as trap.c writes it
_ERRNO = struct.Struct("8xq")
_WRITE = 2
_DONE = re.compile(kernel_host.DONE + rb"(\d{1,18})")
_DEVICE_ASSERTION = re.compile(r"kernel\.\w+:(\d{1,9}): .* Assertion `(.*)` failed")  # as NVIDIA's driver prints it
_STRAY = re.compile(kernel_host.STRAY + rb"(\d{1,19})")
_FAILED = re.compile(b"(%b|%b)" % (kernel_host.REFUSED, kernel_host.RAISED) + rb"([01]) (\d{1,9}) (.*)", re.DOTALL)


class Elapsed(NamedTuple):
    """In nanoseconds."""

    reported: int
    """By the kernel's process, for the kernel alone."""
    observed: int
    """By the worker, from waking that process to its answer or, if it is timed, to stopping it."""


@dataclass
class _Running:
    child: Child
    base: int | None = None
    """Of its windows' addresses. It reports that once it is ready."""
    windows: Sequence[tuple[int, ...]] = ()
    returned: bool = False
    """From its last launch."""
    frozen: bool = False
    loaded: Specialisation | None = None

    def resume(self) -> None:
        if self.frozen:
            self.child.thaw()
        self.returned = self.frozen = False

    def placed(self, buffers: Mapping[str, Buffer]) -> dict[int, Buffer]:
        """The buffers by their tensors' addresses in the kernel's process."""
        assert self.base is not None
        pairs = zip(self.windows, distinct(buffers), strict=True)
        return {self.base + window[0] + each.start: each.as_mapped for window, each in pairs}


class KernelProcess:
    """One process serves all launches, so that stale state shows. After a fault, the next launch starts another."""

    def __init__(
        self,
        plan: Plan,
        resources: Resources,
        artifact: Callable[[Specialisation], bytes],
        device: Device,
        sanitizer: str | None = None,
    ) -> None:
        self._plan = plan
        self._resources = resources
        self._artifact = artifact
        self._device = device
        self._sanitizer = sanitizer
        self._timeout_s = plan.request.timeout_s * (plan.backend.sanitizer_slowdown if sanitizer else 1)
        if device.is_virtual:
            self._timeout_s = max(self._timeout_s, virtual.LEAST_TIMEOUT_S)
        self._running: _Running | None = None
        self._first: Child | None = None
        self._runs_host_code = plan.backend.runs_host_code(plan.program)
        self.account = Account()
        self.extensions = Extensions(plan.program, resources.build_cache, resources.settings)
        self.obstacle: str | None = None
        """The last thing that the host refused the kernel."""

    @property
    def output(self) -> tuple[str, str]:
        """The first process's stdout and stderr. Later ones only repeat a failure."""
        return (self._first.stdout.text, self._first.stderr.text) if self._first else ("", "")

    def map(self, buffers: Mapping[str, Buffer]) -> None:
        """Make room for these buffers. The process maps them while the caller fills them."""
        needed = extent(buffers)
        if needed > self._resources.arena.size:
            self.close()
            self._resources.grow_arena(needed)
        self._resources.arena.used = max(self._resources.arena.used, needed)
        self._running = running = self._running or self._start()
        windows, address = [], 0
        for each in distinct(buffers):
            address += guard(each)
            windows.append((address, each.window_offset, each.window_length, each.rows, each.as_mapped.window_length))
            address += each.as_mapped.window_length
        if windows != running.windows:
            running.windows = windows
            running.child.send(("map", windows))

    def launch(
        self,
        buffers: Mapping[str, Buffer],
        scalars: Sequence[int | float | None],
        geometry: Geometry,
        *,
        timed: bool,
        config: int,
    ) -> Elapsed:
        """Run the kernel once. Until it is frozen, it can still change the shared memory. Raises `KernelError`."""
        running = self._running
        assert running is not None
        placed = running.placed(buffers)
        addresses = {each.name: address for address, each in placed.items()}
        arguments = []
        for arg, scalar in zip(self._plan.args, scalars, strict=True):
            buffer = buffers[arg.parameter.name].as_mapped if arg.parameter.is_tensor else None
            place = (addresses[buffer.name], buffer.shape, buffer.strides, buffer.overread) if buffer else (scalar,)
            arguments.append((name_of(arg.parameter.dtype), *place))
        self._watch(running.child)
        running.child.send(("launch", arguments, _slack(placed) if self._sanitizer else (), *geometry, timed, config))
        started = time.perf_counter_ns()
        running.resume()
        reply = self._receive(running.child, "the launch", launching=True)
        if timed:
            running.child.pause()  # or it could answer first, and work afterwards
        observed = time.perf_counter_ns() - started
        done = _DONE.fullmatch(reply or b"")
        # Some sanitizers report, and then carry on.
        if not done or self._sanitizer_finding(running.child, placed):
            raise self._ended(running.child, None if done else reply, placed)
        running.returned = True
        return Elapsed(min(int(done[1]), observed), observed)

    def freeze(self, buffers: Mapping[str, Buffer]) -> None:
        """Until the next launch. Raises `KernelError` if it has ended instead."""
        running = self._running
        if running and running.returned and not running.frozen:
            if not running.child.freeze():
                raise self._ended(running.child, None, running.placed(buffers))
            running.frozen = True

    def finish(self) -> None:
        """Let the process end by itself, so that a sanitizer has its last word. Raises `KernelError`."""
        if running := self._running:
            running.child.send(("exit",))
            running.resume()
            self._receive(running.child, "the sanitizer")
            self.close()
            running.child.raise_if_killed("the sanitizer")
            if finding := self._sanitizer_finding(running.child, {}):
                raise KernelError(finding)

    def _sanitizer_finding(self, child: Child, placed: Mapping[int, Buffer]) -> Finding | None:
        report = self._sanitizer and self._plan.backend.sanitizer_report(f"{child.stderr.text}\n{child.stdout.text}")
        if not report:
            return None
        report = replace(report, file=report.file if report.file in self._plan.kernel.files else None)
        if report.address and placed:
            return faults.sanitized(report, placed)
        kind = FindingKind.OUT_OF_BOUNDS if report.out_of_bounds else FindingKind.UNDEFINED_BEHAVIOR
        kind = FindingKind.DATA_RACE if report.race else kind
        return _at_line(kind, report.message, report.line, report.access, report.file)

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

    def load(self, buffers: Mapping[str, Buffer], scalars: Sequence[int | float | None]) -> None:
        """Wait for the build that fits these arguments and load it, unless that is done. Raises `KernelError`."""
        running = self._running
        assert running is not None
        parameters = self._plan.program.parameters
        # Windows begin on a page, so a tensor's place in its own is aligned as its address is.
        values = [buffers[each.name].start if at is None else at for each, at in zip(parameters, scalars, strict=True)]
        wanted = self._plan.backend.specialisation(parameters, values)
        if running.loaded == wanted:
            return
        library = sealed_copy(self._artifact(wanted))
        try:
            if running.base is None:
                running.base = self._await_start(running.child)
            running.child.send(("load",), [library])
            running.resume()
        finally:
            os.close(library)
        reply = self._receive(running.child, "loading the kernel")
        if reply != kernel_host.LOADED:
            raise self._ended(running.child, reply, running.placed(buffers))
        running.loaded = wanted

    def _watch(self, child: Child) -> None:
        """Launches that are all short would otherwise never be looked at."""
        try:
            child.watch()
        except OverLimitError as error:
            raise self._stopped(error) from None

    def _stopped(self, error: OverLimitError) -> KernelError:
        self.close()
        self.obstacle = f"the kernel {error}"
        return KernelError(Finding(kind=FindingKind.CRASH, message="it was stopped"))

    def _receive(self, child: Child, doing: str, *, launching: bool = False) -> bytes | None:
        limit_s, build_s = self._timeout_s, self._resources.settings.build_timeout_s
        only_emulates = self._device.is_virtual and not self._runs_host_code
        progress, has_emulated = None, False
        if only_emulates and launching:
            arena, case = self._resources.arena, self._plan.case
            progress = virtual.Progress(arena.bytes[: arena.used], max(map(case.size, case.shapes)), limit_s)
        elif only_emulates:  # it is translating the PTX
            limit_s = max(limit_s, build_s)
        deadline = Deadline(child, limit_s, build_s * self._runs_host_code)
        while deadline.left_s > 0:
            try:
                reply = child.receive(min(deadline.left_s, _GIVE_WAY_AFTER_S))
            except TimeoutError:
                self._resources.locks.give_way(child.pause, child.thaw)
                if progress:
                    progress.look(deadline.left_s)
                continue
            except OverLimitError as error:
                raise self._stopped(error) from None
            if reply and reply.startswith(kernel_host.OBSTACLE):
                self.obstacle = (
                    reply.removeprefix(kernel_host.OBSTACLE)[:200].decode(errors="replace").replace("\0", "")
                )
            elif reply and reply.startswith(kernel_host.ERRNO) and len(reply) == _ERRNO.size:
                if launching and self._plan.backend.owns_errno:
                    self.obstacle = kernel_host.obstacle_of(*_ERRNO.unpack(reply)) or self.obstacle
            elif not (reply and self._runs_host_code):
                return reply
            elif reply in (kernel_host.COMPILING, kernel_host.COMPILED):
                deadline.set_compiling(reply == kernel_host.COMPILING)
            elif reply == kernel_host.EMULATING:
                has_emulated = self._device.is_virtual
            elif reply.startswith(kernel_host.EXTENSION_PART):
                self.extensions.add_part(reply.removeprefix(kernel_host.EXTENSION_PART))
            elif reply == kernel_host.EXTENSION:
                self._hand_over_extension(child)
            elif reply.startswith(kernel_host.ACTIVITY):
                self.account.add(reply.removeprefix(kernel_host.ACTIVITY))
            else:
                return reply
        self.close()
        if deadline.is_compiling:
            raise UndecidedError(Status.ERROR, "compiling or importing went past KVERIFY_BUILD_TIMEOUT_S")
        if progress or has_emulated:
            raise progress.out_of_time() if progress else virtual.too_slow(limit_s)
        if only_emulates:
            raise UndecidedError(Status.ERROR, f"{doing} did not finish within {limit_s:g} s")
        raise KernelError(
            Finding(kind=FindingKind.TIMEOUT, message=f"{doing} did not finish within {self._timeout_s:g} s")
        )

    def _hand_over_extension(self, child: Child) -> None:
        """No time is counted meanwhile, so the process is stopped."""
        child.pause()
        try:
            library = sealed_copy(self.extensions.library())
        except (KernelError, UndecidedError):
            self.close()
            raise
        child.send(("extension",), [library])
        os.close(library)
        child.thaw()

    def _ended(self, child: Child, reply: bytes | None, placed: Mapping[int, Buffer]) -> KernelError:
        self._running = None
        if child.limits.folder and not _FAILED.fullmatch(reply or b""):
            self.obstacle = scratch.lack_of_room() or self.obstacle
        exit_code = child.end()
        if reply is None:
            child.raise_if_killed("the kernel's process")
        if finding := self._sanitizer_finding(child, placed):
            return KernelError(finding)
        if (self._device.is_virtual or self._runs_host_code) and (found := virtual.finding_in(reply or b"", placed)):
            return KernelError(found)
        if self._device.is_virtual and (not self._runs_host_code or (reply or b"").startswith(kernel_host.BROKEN)):
            raise virtual.failure(reply or b"", f"code {exit_code}: {child.stderr.text.strip()[-500:]}")
        if failed := _FAILED.fullmatch(reply or b""):
            kind = FindingKind.OUT_OF_BOUNDS if failed[2] == b"1" else FindingKind.CRASH
            kind = FindingKind.BUILD_ERROR if failed[1] == kernel_host.REFUSED else kind
            message, line = failed[4].decode(errors="replace"), int(failed[3]) or None
            file = file if (file := message.rpartition("\0")[2]) in self._plan.kernel.files else None
            message = message.removesuffix(f"\0{file}")[:2000]
            if not line and (asserted := _DEVICE_ASSERTION.search(child.stderr.text + child.stdout.text)):
                message, line = f"{message}: {asserted[2][:200]}", int(asserted[1])
            return KernelError(_at_line(kind, message, line, file=file))
        if stray := _STRAY.fullmatch(reply or b""):
            finding = faults.trapped(faults.Trap(int(stray[1]), signal=0, code=1, access=_WRITE), placed)
            return KernelError(finding.model_copy(update={"signal": None}))
        if reply and reply.startswith(kernel_host.BROKEN) and (self._plan.backend.has_runtime or child.limits.folder):
            raise SandboxError(
                f"{self._device.name} failed: {reply.removeprefix(kernel_host.BROKEN)[:2000].decode(errors='replace')}"
            )
        if self._device.api == "cuda" and not self._runs_host_code:
            raise SandboxError(f"the driver's process ended with code {exit_code}: {child.stderr.text.strip()[-500:]}")
        if reply and reply.startswith(kernel_host.FAULT) and len(reply) == _FAULT.size:
            trap = faults.Trap(*_FAULT.unpack(reply))
            return KernelError(faults.trapped(trap, placed, on_virtual_gpu=self._device.is_virtual))
        if reply is not None:
            return KernelError(Finding(kind=FindingKind.CRASH, message="the kernel wrote to a descriptor not its own"))
        return KernelError(faults.ended(exit_code, child.stderr.text))


def _at_line(
    kind: FindingKind, message: str, line: int | None, access: str | None = None, file: str | None = None
) -> Finding:
    text = at_place(message, line, file).replace("\0", "")
    known: faults.Access = "read" if access == "read" else "write" if access else None
    return Finding(kind=kind, message=text, line=line, file=file, access=known)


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
