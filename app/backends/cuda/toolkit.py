"""Which release of NVIDIA's CUDA packages is installed, and which GPUs its code can run on.

A cubin loads on any driver of its compiler's major release, or of a later one.
"""

from functools import cache
from importlib import metadata
from pathlib import Path

from app.backends.devices import Device
from app.backends.hosted import is_installed

OLDEST_MAJOR = 12
_NVCC = "nvidia-cuda-nvcc"
_OLDEST_ARCH = {12: 50, 13: 75}
_OTHER_RELEASE = "kverify's cuda12 extra, in place of cuda, supports it"


@cache
def major() -> int:
    """Where both are installed, NVRTC has to be of the same major release as `cuda-bindings`."""
    has_both = is_installed("nvidia-cuda-nvrtc-cu12") and is_installed("cuda-bindings")
    return OLDEST_MAJOR if has_both and metadata.version("cuda-bindings").startswith(f"{OLDEST_MAJOR}.") else 13


def distribution(part: str) -> str:
    return f"nvidia-cuda-{part}-cu12" if major() == OLDEST_MAJOR else f"nvidia-cuda-{part}"


def located(part: str, pattern: str) -> Path:
    """A file of one of the packages."""
    return next(Path(each.locate()) for each in metadata.files(distribution(part)) or () if each.match(pattern))


def include_folders() -> list[Path]:
    """With CUDA 12, each package has a folder of its own."""
    folders = [located("runtime", "include/cuda_fp16.h").parent, located("cccl", "cub/cub.cuh").parents[1]]
    return [*folders, located("nvcc", "crt/mma.h").parents[1]] if major() == OLDEST_MAJOR else folders


@cache
def nvcc_home() -> Path | None:
    """PyPI has no nvcc for CUDA 12."""
    return located("nvcc", "bin/nvcc.profile").parents[1] if major() > OLDEST_MAJOR and is_installed(_NVCC) else None


@cache
def nvcc_identity() -> str:
    return f"nvcc {metadata.version(_NVCC)}" if nvcc_home() else "no nvcc"


def lack(device: Device, release: int) -> str:
    """What a GPU lacks to run the code of that major release, if anything."""
    arch, driver = int(device.arch.removeprefix("sm_")), device.driver
    if driver < 1000 * release:
        text = f"a driver for CUDA {release}, and that of {device.name} supports {driver // 1000}.{driver % 1000 // 10}"
    elif arch < _OLDEST_ARCH[release]:
        text = f"sm_{_OLDEST_ARCH[release]} or newer, and {device.name} is {device.arch}"
    else:
        return ""
    return f"{text} ({_OTHER_RELEASE})" if release > OLDEST_MAJOR and not lack(device, OLDEST_MAJOR) else text
