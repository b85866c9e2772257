"""The flags that NVIDIA's compilers get, out of those that a project gives to nvcc."""

import re
from collections.abc import Iterable, Iterator, Sequence

from app.backends.c.flags import is_allowed
from app.backends.devices import Device
from app.backends.project import FOLDER
from ops.errors import SpecError, shown

_FIRST_WITH_OWN_FEATURES = 90
TAKES_A_VALUE = (
    r"--?(gencode|generate-code|arch|gpu-architecture|code|gpu-code|Xptxas|ptxas-options|Xcompiler|compiler-options"
    r"|Xcudafe|Xfatbin|maxrregcount|std|threads|t|ccbin|diag-suppress|ftz|fmad|prec-div|prec-sqrt|x|rdc|optimize)"
)
_KEPT = re.compile(
    r"-O[0-3]|-w|-lineinfo|-[DU]\w.*|--?(std=c\+\+\d\d|use_fast_math|restrict|extra-device-vectorization"
    r"|expt-relaxed-constexpr|(expt-)?extended-lambda|maxrregcount=\d+|(ftz|fmad|prec-div|prec-sqrt)=(true|false))"
)
# The device decides the target. The others change nothing that a kernel computes.
_DROPPED = re.compile(
    r"--?((gencode|generate-code|arch|gpu-architecture|code|gpu-code|Xptxas|ptxas-options|Xcudafe|Xfatbin|threads|t"
    r"|ccbin|diag-suppress|x|rdc|optimize|split-compile)=.*|g|G|v|c|m64|shared|generate-line-info|resource-usage"
    r"|forward-unknown-to-host-compiler|allow-unsupported-compiler|keep|Wno-[\w-]+)|-[IL].+|-l[\w+.-]+|-t\d+"
)
_PROJECT_FOLDER = re.compile(rf"-(?:I|isystem|iquote)({FOLDER}/.*)")
_FOR_THE_HOST = re.compile(r"--?(?:Xcompiler|compiler-options)=(.*)")
# NVRTC always optimises and allows constexpr and lambdas, and NVIDIA's headers need C++17, which is its default.
_NOT_FOR_NVRTC = re.compile(r"-O\d|-Xcompiler=.*|--?(expt-relaxed-constexpr|(expt-)?extended-lambda)")
_TOO_OLD = re.compile(r"--?std=c\+\+(03|11|14)")


def own_arch(device: Device) -> str:
    """A build that runs on one architecture alone may use all of it, such as wgmma."""
    has_own = (
        device.api == "cuda" and device.address and int(device.arch.removeprefix("sm_")) >= _FIRST_WITH_OWN_FEATURES
    )
    return device.arch + "a" * bool(has_own)


def for_nvcc(options: Iterable[tuple[int, str]], field: str) -> list[str]:
    """Each option comes with its position. Raises `SpecError`."""
    flags = []
    for position, option in _joined(options):
        host = _FOR_THE_HOST.fullmatch(option)
        words = re.split("[, ]+", host[1].strip("'\" ")) if host else []
        # nvcc hands them to a shell.
        if host and all(is_allowed(each) and re.fullmatch(r"[\w+=.-]+", each) for each in words):
            flags.append(f"-Xcompiler={','.join(words)}")
        elif folder := _PROJECT_FOLDER.fullmatch(option):
            flags.append(f"-I{folder[1]}")
        elif _KEPT.fullmatch(option):
            flags += [] if _TOO_OLD.fullmatch(option) else [option]
        elif not _DROPPED.fullmatch(option):
            expected = "an nvcc flag such as --use_fast_math, --fmad=false, -std= or -D"
            raise SpecError(f"{field}[{position}]", f"expected {expected}, got {shown(option)}")
    return flags


def for_nvrtc(flags: Sequence[str]) -> list[str]:
    """Of nvcc's."""
    return [each for each in flags if not _NOT_FOR_NVRTC.fullmatch(each)]


def _joined(options: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    remaining = iter(options)
    for position, option in remaining:
        if option in ("-D", "-U", "-I", "-L"):
            option += next(remaining, (0, ""))[1]
        elif re.fullmatch(TAKES_A_VALUE, option):
            option += f"={next(remaining, (0, ''))[1]}"
        yield position, option
