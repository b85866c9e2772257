"""Running nvcc, the host's compiler and the linker, in the folder of a build."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from app.backends.cuda import toolkit
from app.backends.nvcc import libraries
from app.backends.nvcc.files import MAIN, SHIM
from app.backends.project import Project, laid_out, write_files
from app.backends.runtimes.exchange import Order
from app.sandbox.kernel_host import KernelFaultError

STAND_INS = "stand_ins"
"""The folder of the headers that replace others."""

_IN_SHIM = ("cudaGetDeviceProperties", "cudaDeviceGetAttribute", "cudaFuncGetAttributes", "__cudaUnregisterFatBinary")
_OF_NVIDIA = re.compile(rf"_*(?:cu|cuda|{'|'.join(each.prefix for each in libraries.LIBRARIES)})[A-Z]\w+")


class CompilerError(Exception):
    """Its text is the compiler's log."""


def run(*command: str | Path) -> str:
    """The output."""
    environment = os.environ | {"TMPDIR": str(Path.cwd())}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        raise CompilerError(output or f"{command[0]} failed with error code {done.returncode}")
    return output


def undefined_symbols(*objects: str, demangled: bool = False) -> list[str]:
    listing = run("nm", "--undefined-only", *["--demangle"] * demangled, *objects)
    return list(dict.fromkeys(re.findall(r"^ +U (.*)", listing, re.MULTILINE)))


def lack(order: Order) -> str | None:
    if not toolkit.nvcc_home():
        return "this worker lacks nvcc, which is in kverify's cuda extra, and not in cuda12"
    return None if order["cxx"] else "this worker lacks a C++ compiler: apt install g++"


class Toolchain:
    def __init__(self, order: Order, sources: str) -> None:
        """`sources` is the text of all the files. It writes the headers that they need stand-ins for."""
        self.cxx, self.is_virtual = order["cxx"], order["virtual"]
        home = toolkit.nvcc_home()
        if not (home and self.cxx):
            raise KernelFaultError("it has host code", obstacle=lack(order))
        self._home, self._arch = home, order["arch"]
        self.absent = [each for each in libraries.LIBRARIES if self.is_virtual or not each.is_in(home / "include")]
        self._used = [each for each in libraries.LIBRARIES if each not in self.absent and each.is_named_in(sources)]
        headers = {name: f'#include "{each.headers[0]}"\n' for each in self.absent for name in each.headers}
        headers |= {each.headers[0]: libraries.stand_in(each, sources) for each in self.absent}
        write_files(Path(), {f"{STAND_INS}/{name}": text for name, text in (headers | libraries.OTHER_HEADERS).items()})
        folders = [home / "include", home / "include/cccl", home / "include/nvtx3"]
        self.include_flags = [f"-I{STAND_INS}", *(f"-I{each}" for each in folders)]

    def _nvcc(self, *arguments: str) -> str:
        # pip may pair a newer nvcc with the runtime that PyTorch pins, which is safe within a major release.
        lenient = ["-allow-unsupported-compiler", "-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK"]
        return run(self._home / "bin/nvcc", "-ccbin", self.cxx, *lenient, *arguments, *self.include_flags)

    def compile(self, source: str, target: str, flags: Sequence[str]) -> str:
        """To an object. For the virtual GPU that holds PTX, which the assembler only checks."""
        number = self._arch.removeprefix("sm_")
        code = [f"-gencode=arch=compute_{number},code=sm_{number}"]
        if self.is_virtual:
            code += [f"-gencode=arch=compute_{number},code=compute_{number}", "--no-compress", "-Xptxas=-O0"]
        return self._nvcc(
            "-c", source, "-o", target, *code, "-Xcompiler=-fPIC,-ffunction-sections,-fdata-sections", *flags
        )

    def cubin(self, source: str, flags: Sequence[str]) -> str:
        """It and the PTX get the source's name, with their own endings."""
        quick = ["-Xptxas=-O0"] * self.is_virtual
        return self._nvcc("-cubin", source, f"-arch={self._arch}", "--keep", *quick, *flags)

    def runtime(self, objects: Sequence[str]) -> list[str]:
        """What those must be linked with."""
        names = [each for each in undefined_symbols(*objects) if _OF_NVIDIA.fullmatch(each)]
        if self.is_virtual:
            forwarded = " ".join(f"FORWARD({each})" for each in names if each not in _IN_SHIM)
            flags = ["-fPIC", f"-DFORWARDED={forwarded}", *self.include_flags]
            run(self.cxx, "-x", "c", "-c", SHIM, "-o", "shim.o", *flags)
            return ["shim.o"]
        folder = self._home / "lib"
        wanted = ["cudart", *(name for each in self._used for name in each.files)]
        files = [str(path) for name in wanted for path in sorted(folder.glob(f"lib{name}.so*"))[:1]]
        if any(re.match("cu[A-Z]", each) for each in names):
            files += filter(os.path.isabs, run(self.cxx, "-print-file-name=libcuda.so.1").split())
        return [*files, f"-Wl,-rpath,{folder}"]


def for_source(order: Order) -> tuple[Toolchain, list[str]]:
    """For a CUDA kernel's own source, with the flags for all its files. It writes the others."""
    project = Project(*order["project"])
    flags = [*laid_out(project), "-I.", "--expt-relaxed-constexpr", "--extended-lambda", "--pre-include=stdint.h"]
    return Toolchain(order, "\n".join([Path(MAIN).read_text(), *project.files.values()])), flags + order["nvcc_flags"]
