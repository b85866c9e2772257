"""The devices of this machine. Drivers are asked once, at first need, and in another process."""

import json
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from app.sandbox.children import import_path, python_command

logger = logging.getLogger(__name__)

_PROBE_TIMEOUT_S = 60
_DRIVER_VARIABLES = ("LD_LIBRARY_PATH", "OCL_ICD_VENDORS", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


@dataclass(frozen=True)
class Device:
    name: str
    kind: str
    """`cpu`, `gpu` or `virtual`."""
    description: str
    api: str = ""
    """`cuda` or `opencl`, unless kernels run straight on the processor."""
    address: str = ""
    """How its API finds it again."""
    arch: str = ""
    """Devices with the same one take the same build."""
    driver: int = 0
    """The newest CUDA that its driver supports, as 12040 for 12.4."""
    lack: str = field(default="", compare=False)
    """What it would need to run the code of the compiler that lists it."""
    aliases: tuple[str, ...] = field(default=(), compare=False)

    @property
    def is_gpu(self) -> bool:
        return self.kind == "gpu"

    @property
    def is_virtual(self) -> bool:
        return self.kind == "virtual"

    @property
    def names(self) -> set[str]:
        """All that a request may call it."""
        by_arch = f"cuda:{self.arch}" if self.api == "cuda" else ""
        return {self.name, self.kind, self.api, by_arch, *self.aliases} - {""}

    def answers_to(self, name: str) -> bool:
        return name in self.names


VIRTUAL_GPU = Device("virtual", "virtual", "a virtual GPU that runs sm_80 code on the processor", arch="sm_80")


@cache
def processor() -> dict[str, str]:
    """The first processor's entry in /proc/cpuinfo."""
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return dict(re.findall(r"^(.*?)\s*: (.*)$", first, re.MULTILINE))


@cache
def cpu() -> Device:
    return Device("cpu", "cpu", processor().get("model name", "unknown"))


def driver_environment() -> tuple[tuple[str, str], ...]:
    """The variables that decide which drivers and devices a process sees."""
    return tuple((name, os.environ[name]) for name in _DRIVER_VARIABLES if name in os.environ)


@cache
def driver_folders() -> tuple[str, ...]:
    """Where the dynamic linker may find a GPU's driver: on its search path, or through its cache."""
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    cached = subprocess.run([ldconfig, "-p"], capture_output=True, text=True, check=False).stdout if ldconfig else ""
    found = [str(Path(each).resolve().parent) for each in re.findall(r"lib(?:cuda|nvidia-\S*)\.so.* => (.+)", cached)]
    return tuple(dict.fromkeys(filter(None, [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *found])))


def gpu_files() -> tuple[str, ...]:
    return tuple(str(path) for pattern in ("nvidia*", "dxg", "kfd", "dri") for path in Path("/dev").glob(pattern))


def cuda_devices() -> Sequence[Device]:
    """A driver that the user has put on the search path may reach its GPUs by other files than the usual ones."""
    named = (Path(each, "libcuda.so.1") for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each)
    return probed("cuda") if gpu_files() or any(map(os.path.exists, named)) else ()


def offline_gpu(arch: str | None) -> Device:
    """A target for a build that will not be launched."""
    arch = arch or next((each.arch for each in cuda_devices()), "sm_90")
    return Device("cuda", "gpu", arch, "cuda", arch=arch)


@cache
def probed(api: str) -> Sequence[Device]:
    try:
        listing = subprocess.run(
            python_command(f"app.backends.runtimes.{api}"),
            env={"PYTHONPATH": import_path(), "PATH": os.defpath, **dict(driver_environment())},
            capture_output=True,
            text=True,
            check=True,
            timeout=_PROBE_TIMEOUT_S,
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        logger.warning("no %s device was found: %s", api, str(error.stderr or error).strip().splitlines()[-1])
        return ()
    found = json.loads(listing.stdout.splitlines()[-1])
    return tuple(Device(f"{api}:{number}", api=api, **each) for number, each in enumerate(found))
