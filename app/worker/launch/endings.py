"""What it means that a kernel's process has ended, or has given another reply than the one that was due."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace

from app.backends.devices import Device
from app.planning.plan import Plan
from app.sandbox import kernel_host
from app.sandbox.children import Child, SandboxError
from app.worker.launch import faults, virtual
from app.worker.launch.buffers import Buffer
from kverify.results import Finding, FindingKind

FAILED = re.compile(b"(%b|%b)" % (kernel_host.REFUSED, kernel_host.RAISED) + rb"([01]) (\d{1,9}) (.*)", re.DOTALL)

_FAULT = struct.Struct("8xQqqq")  # as trap.c writes it
_WRITE = 2
_DEVICE_ASSERTION = re.compile(r"kernel\.\w+:(\d{1,9}): .* Assertion `(.*)` failed")  # as NVIDIA's driver prints it
_STRAY = re.compile(kernel_host.STRAY + rb"(\d{1,19})")


@dataclass
class Ending:
    plan: Plan
    device: Device
    child: Child
    placed: Mapping[int, Buffer]
    """The buffers by their addresses."""

    def sanitizer_finding(self) -> Finding | None:
        report = self.plan.backend.sanitizer_report(f"{self.child.stderr.text}\n{self.child.stdout.text}")
        if not report:
            return None
        return faults.sanitized(replace(report, file=self._known(report.file)), self.placed)

    def finding(self, last_reply: bytes | None, exit_code: int) -> Finding:
        """Raises `SandboxError` or `UndecidedError` where the kernel is not to blame."""
        device, backend, stderr = self.device, self.plan.backend, self.child.stderr.text
        reply, last_words = last_reply or b"", f"code {exit_code}: {stderr.strip()[-500:]}"
        runs_host_code, is_broken = backend.runs_host_code(self.plan.program), reply.startswith(kernel_host.BROKEN)
        if (device.is_virtual or runs_host_code) and (found := virtual.finding_in(reply, self.placed)):
            return found
        if device.is_virtual and (is_broken or not runs_host_code):
            raise virtual.failure(reply, last_words)
        if failed := FAILED.fullmatch(reply):
            return self._raised(failed)
        if stray := _STRAY.fullmatch(reply):
            finding = faults.trapped(faults.Trap(int(stray[1]), signal=0, code=1, access=_WRITE), self.placed)
            return finding.model_copy(update={"signal": None})
        if is_broken and (backend.has_runtime or self.child.limits.folder):
            problem = reply.removeprefix(kernel_host.BROKEN)[:2000].decode(errors="replace")
            raise SandboxError(f"{device.name} failed: {problem}")
        if device.api == "cuda" and not runs_host_code:
            raise SandboxError(f"the driver's process ended with {last_words}")
        if reply.startswith(kernel_host.FAULT) and len(reply) == _FAULT.size:
            return faults.trapped(faults.Trap(*_FAULT.unpack(reply)), self.placed, on_virtual_gpu=device.is_virtual)
        if last_reply is not None:
            return Finding(kind=FindingKind.CRASH, message="the kernel wrote to a descriptor not its own")
        return faults.ended(exit_code, stderr)

    def _raised(self, failed: re.Match[bytes]) -> Finding:
        kind = FindingKind.OUT_OF_BOUNDS if failed[2] == b"1" else FindingKind.CRASH
        kind = FindingKind.BUILD_ERROR if failed[1] == kernel_host.REFUSED else kind
        message, line = failed[4].decode(errors="replace"), int(failed[3]) or None
        file = self._known(message.rpartition("\0")[2])
        message = message.removesuffix(f"\0{file}")[:2000]
        if not line and (asserted := _DEVICE_ASSERTION.search(self.child.stderr.text + self.child.stdout.text)):
            message, line = f"{message}: {asserted[2][:200]}", int(asserted[1])
        return faults.at_line(Finding(kind=kind, message=message), line, file)

    def _known(self, file: str | None) -> str | None:
        return file if file in self.plan.kernel.files else None
