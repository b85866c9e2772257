"""A job's launchers: its kernel's own, and those for a sanitizer or a baseline."""

from dataclasses import dataclass
from functools import partial

from app.backends.devices import Device
from app.planning.plan import Plan
from app.worker.build.kernel_build import Builds
from app.worker.launch.inputs import InputSource
from app.worker.launch.kernel_process import KernelProcess
from app.worker.launch.launcher import Launcher
from app.worker.resources import Resources
from app.worker.stopwatch import Stopwatch


@dataclass(frozen=True)
class Launchers:
    resources: Resources
    device: Device
    source: InputSource
    stopwatch: Stopwatch

    def builds_of(self, plan: Plan) -> Builds:
        """The first starts at once."""
        return Builds(plan.program, partial(self.resources.start_build, plan.backend, stopwatch=self.stopwatch))

    def make(self, plan: Plan, builds: Builds, sanitizer: str | None = None) -> Launcher:
        process = KernelProcess(plan, self.resources, builds, self.device, sanitizer)
        return Launcher(plan, self.resources, process, self.source, self.stopwatch)
