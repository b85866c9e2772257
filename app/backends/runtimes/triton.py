"""Compiles a Triton function to a cubin, or to PTX for the virtual GPU. That needs no GPU."""

import gc
import json
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.compiler.errors import CompilationError
from triton.runtime import cache

from app.backends.project import Project
from app.backends.runtimes.exchange import Order, Product, builder
from app.backends.runtimes.project_imports import place_of
from app.backends.runtimes.ptx import parameters_of
from app.backends.runtimes.triton_signature import converted_to, fitted, specialised
from app.backends.runtimes.user_code import FILE, blamed
from app.sandbox.kernel_host import KernelFaultError

_WARP = 32
_TUNABLE = ("num_warps", "num_stages", "maxnreg")

# It would hash all of Triton, for a cache that ends with each build.
cache.triton_key = lambda: triton.__version__


def _line_of_def(function: Any) -> int:
    """Triton counts an error's line from there, below the decorators."""
    lines = enumerate(function.raw_src, function.starting_line_number)
    return next(number for number, text in lines if text.lstrip().startswith("def "))


def _place(error: BaseException | None) -> tuple[str | None, int | None] | None:
    """The innermost of the submitter's lines. Each function on the way has an error of its own, with its text."""
    functions = {each.src: each for each in gc.get_objects() if issubclass(type(each), triton.runtime.JITFunction)}
    found = None
    while isinstance(error, CompilationError):
        if (function := functions.get(error.src)) and hasattr(error.node, "lineno"):
            found = place_of(function.fn.__code__.co_filename, _line_of_def(function) + error.node.lineno - 1) or found
        error = error.__cause__
    return found


def assemble_for_cuda_12() -> None:
    """For newer GPUs, Triton has a second assembler. If that is of CUDA 13, an older driver can't load its code."""
    tools = triton.knobs.nvidia
    if hasattr(tools, "ptxas_blackwell") and not tools.ptxas_blackwell.version.startswith("12."):
        tools.ptxas_blackwell = tools.ptxas.path


@builder
def build(order: Order) -> Product:
    source = Path(FILE).read_text()
    triton.knobs.cache.dir = str(Path("cache").absolute())
    function, passed, constants = fitted(source, order)
    signature, ones, divisible = specialised(function, passed, order)
    options = {name: json.loads(value) for name, value in (each.split("=") for each in order["flags"])}
    options |= {name: value for name, value in order["defines"].items() if name in _TUNABLE}
    if options.pop("cuda12", False):
        assemble_for_cuda_12()
    target = GPUTarget("cuda", int(order["arch"].strip("sm_af")), _WARP)
    try:
        with blamed():
            compiled = triton.compile(ASTSource(function, signature, constants | ones, divisible), target, options)
    except KernelFaultError as fault:
        fault.file, fault.line = _place(fault.__cause__) or (fault.file, fault.line)
        if ones:
            fault.args = (f"{fault} (Triton builds in an argument that is 1 as a constant: here {', '.join(ones)})",)
        raise
    ptx, metadata = compiled.asm["ptx"], compiled.metadata
    built_in = [position for position, name in enumerate(passed) if name in ones]
    about = {
        "name": metadata.name,
        "types": [
            converted_to(function, name, is_tensor=given[2])
            for name, given in zip(passed, order["parameters"], strict=True)
        ],
        "built_in": built_in,
        "source_file": Path(Project(*order["project"]).path).name,
        "files": list(Project(*order["project"]).files),
        # Triton adds pointers for its global scratch memory and its profiler's.
        "hidden": len(parameters_of(ptx, metadata.name)) - len(passed) + len(built_in),
        "scratch_bytes": metadata.global_scratch_size,
        "block": [metadata.num_warps * _WARP],
        "shared_bytes": metadata.shared,
    }
    return Product(about, ptx.encode() if order["virtual"] else compiled.asm["cubin"], ptx)
