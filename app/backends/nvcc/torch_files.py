"""Where PyTorch's headers and libraries are. PyTorch itself is not imported, since that takes seconds."""

import sysconfig
from functools import cache
from importlib import metadata
from pathlib import Path

STANDARD = "-std=c++20"
HOST_FLAGS = (STANDARD, "-fPIC", "-pipe", "-fdiagnostics-color=never")


@cache
def folder() -> Path:
    return Path(str(metadata.distribution("torch").locate_file("torch")))


def python_headers() -> str:
    return sysconfig.get_path("include", scheme="posix_prefix")


def common_flags() -> list[str]:
    folders = (folder() / "include", folder() / "include/torch/csrc/api/include", python_headers())
    return ["-DTORCH_API_INCLUDE_EXTENSION_H", *(word for each in folders for word in ("-isystem", str(each)))]


def link_flags(*, with_cuda: bool) -> list[str]:
    names = ["c10", "torch_cpu", "torch", "torch_python", *["c10_cuda", "torch_cuda"] * with_cuda]
    return [f"-L{folder() / 'lib'}", *(f"-l{each}" for each in names)]
