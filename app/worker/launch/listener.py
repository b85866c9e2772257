"""Waiting for a reply of a kernel's process, and heeding what it says meanwhile."""

import os
import struct

from app.backends.devices import Device
from app.planning.plan import Plan
from app.sandbox import kernel_host
from app.sandbox.arena import sealed_copy
from app.sandbox.children import Child
from app.worker.build.extensions import Extensions
from app.worker.errors import KernelError, UndecidedError
from app.worker.launch import virtual
from app.worker.launch.account import Account
from app.worker.launch.deadline import Deadline
from app.worker.resources import Resources
from kverify.results import Finding, FindingKind, Status

_GIVE_WAY_AFTER_S = 0.1
_ERRNO = struct.Struct("8xq")  # as trap.c writes it


class Listener:
    def __init__(self, plan: Plan, resources: Resources, device: Device, timeout_s: float) -> None:
        self._plan = plan
        self._resources = resources
        self._is_virtual = device.is_virtual
        self._timeout_s = max(timeout_s, virtual.LEAST_TIMEOUT_S) if device.is_virtual else timeout_s
        self._runs_host_code = plan.backend.runs_host_code(plan.program)
        self.account = Account()
        self.extensions = Extensions(plan.program, resources.build_cache, resources.settings)
        self.obstacle: str | None = None
        """The last thing that the host refused the kernel."""

    def reply(self, child: Child, doing: str, *, launching: bool = False) -> bytes | None:
        """None if it has ended. After `KernelError`, `UndecidedError` or `OverLimitError`, the caller has to end it."""
        limit_s, build_s = self._timeout_s, self._resources.settings.build_timeout_s
        only_emulates = self._is_virtual and not self._runs_host_code
        progress, has_emulated = None, False
        if only_emulates and launching:
            arena, case = self._resources.arena, self._plan.case
            progress = virtual.Progress(arena.bytes[: arena.used], max(map(case.size, case.shapes)), limit_s)
        elif only_emulates:  # it is translating the PTX
            limit_s = max(limit_s, build_s)
        deadline = Deadline(child, limit_s, build_s * self._runs_host_code)
        while (left_s := deadline.left_s) > 0:
            try:
                reply = child.receive(min(left_s, _GIVE_WAY_AFTER_S))
            except TimeoutError:
                self._resources.locks.give_way(child.pause, child.thaw)
                if progress:
                    progress.look(deadline.left_s)
                continue
            if reply == kernel_host.EMULATING and self._runs_host_code:
                has_emulated = self._is_virtual
            elif not (reply and self._heed(reply, child, deadline, launching=launching)):
                return reply
        if deadline.is_compiling:
            raise UndecidedError(Status.ERROR, "compiling or importing went past KVERIFY_BUILD_TIMEOUT_S")
        if progress or has_emulated:
            raise progress.out_of_time() if progress else virtual.too_slow(limit_s)
        overdue = f"{doing} did not finish within {limit_s:g} s"
        if only_emulates:
            raise UndecidedError(Status.ERROR, overdue)
        raise KernelError(Finding(kind=FindingKind.TIMEOUT, message=overdue))

    def _heed(self, note: bytes, child: Child, deadline: Deadline, *, launching: bool) -> bool:
        """False if it is no note, but the reply."""
        if note.startswith(kernel_host.OBSTACLE):
            self.obstacle = note.removeprefix(kernel_host.OBSTACLE)[:200].decode(errors="replace").replace("\0", "")
        elif note.startswith(kernel_host.ERRNO) and len(note) == _ERRNO.size:
            if launching and self._plan.backend.owns_errno:
                self.obstacle = kernel_host.obstacle_of(*_ERRNO.unpack(note)) or self.obstacle
        elif not self._runs_host_code:
            return False
        elif note in (kernel_host.COMPILING, kernel_host.COMPILED):
            deadline.set_compiling(note == kernel_host.COMPILING)
        elif note.startswith(kernel_host.EXTENSION_PART):
            self.extensions.add_part(note.removeprefix(kernel_host.EXTENSION_PART))
        elif note == kernel_host.EXTENSION:
            self._hand_over_extension(child)
        elif note.startswith(kernel_host.ACTIVITY):
            self.account.add(note.removeprefix(kernel_host.ACTIVITY))
        else:
            return False
        return True

    def _hand_over_extension(self, child: Child) -> None:
        """No time is counted meanwhile, so the process is stopped."""
        child.pause()
        library = sealed_copy(self.extensions.library())
        child.send(("extension",), [library])
        os.close(library)
        child.thaw()
