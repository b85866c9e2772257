"""A Triton driver for the virtual GPU, so that Triton's own JIT, specialisation and autotuner run unchanged."""

import contextlib
import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import triton
from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import _allocation
from triton.runtime.errors import OutOfResources

from app.backends.runtimes.mirror import packed
from app.backends.runtimes.project_imports import submitted_files
from app.backends.runtimes.pytorch import remarks
from app.backends.runtimes.pytorch.cuda_answers import A100
from app.backends.runtimes.pytorch.fake_cuda import on_host
from app.backends.runtimes.pytorch.memory import Memory
from app.backends.runtimes.virtual_device import VirtualDevice
from app.sandbox.kernel_host import Argument
from app.virtual_gpu import Fault, Module, UnsupportedError

TARGET = GPUTarget("cuda", 10 * A100.major + A100.minor, A100.warp_size)
FALLBACK = "fallback"

_USES_TF32 = (
    "multiplies in TF32, as tl.dot does with float32 unless told otherwise; if its errors are near 0.1%, give "
    'tl.dot input_precision="ieee", or the request "precision": "tf32"'
)
_FLOATS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "f32": "float32", "fp64": "float64"}
_REGISTERS = 32  # only ptxas knows, and wrappers that ask use it to choose their grid
_PROPERTIES = {
    "max_shared_mem": A100.shared_memory_per_block_optin,
    "max_num_regs": A100.regs_per_multiprocessor,
    "multiprocessor_count": A100.multi_processor_count,
    "warpSize": A100.warp_size,
    "sm_clock_rate": A100.clock_rate,
    "mem_clock_rate": A100.memory_clock_rate,
    "mem_bus_width": A100.memory_bus_width,
}


def warm_up() -> None:
    """Triton keeps these answers, for which it hashes all its files and starts ptxas."""
    triton.runtime.cache.triton_key()
    backends["nvidia"].compiler(TARGET).hash()
    # Its first launch imports these, which takes as long as all the rest of a small job.
    for each in ("tools.tensor_descriptor", "experimental.gluon.nvidia.hopper", "compiler.code_generator"):
        with contextlib.suppress(ImportError):
            importlib.import_module(f"triton.{each}")


def note_failed_launches() -> None:
    """If the kernel catches one and falls back on other code, it is that code which is verified."""
    run = triton.runtime.JITFunction.run

    def noting(function: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return run(function, *args, **kwargs)
        except (OutOfResources, CompileTimeAssertionFailure):  # by which an autotuner skips a config
            raise
        except Exception as error:
            why = " ".join(str(getattr(error, "error_message", None) or error).split())[:300]
            remarks.note(FALLBACK, f"{function.__name__} failed, so only what ran in its place is verified: {why}")
            raise

    triton.runtime.JITFunction.run = noting


class VirtualDriver:
    def __init__(self, device: VirtualDevice, memory: Memory) -> None:
        self.utils = self
        self._device = device
        self._memory = memory
        self._failure: Exception | None = None

    def activate(self) -> None:
        backends["nvidia"].compiler.make_cubin = lambda _, ptx, *__, **___: ptx.encode()
        triton.runtime.driver.set_active(self)

    @contextlib.contextmanager
    def failure_raised(self) -> Iterator[None]:
        """Whatever the kernel's Python has done about it, as a real GPU's fault ends its context."""
        try:
            yield
        finally:
            if self._failure:
                raise self._failure

    @contextlib.contextmanager
    def _failure_kept(self) -> Iterator[None]:
        try:
            yield
        except (Fault, UnsupportedError) as failure:
            self._failure = self._failure or failure
            raise

    def get_current_target(self) -> Any:
        return TARGET

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        """There is only one."""

    def get_device_capability(self, device: int = 0) -> tuple[int, int]:
        return A100.major, A100.minor

    def get_device_properties(self, device: int) -> dict[str, int]:
        return dict(_PROPERTIES)

    def get_active_torch_device(self) -> Any:
        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_current_stream(self, device: int = 0) -> int:
        return self._device.streams.current

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        """It has no cache."""

    def clear_cache(self, cache: None) -> None:
        """As above."""

    def load_binary(self, name: str, ptx: bytes, shared_bytes: int, device: int) -> tuple[Any, ...]:
        if b".tf32.tf32" in ptx:
            remarks.hints[f"{name[:200]} {_USES_TF32}"] = None
        with self._failure_kept():
            module = Module(ptx.decode(errors="replace"), *submitted_files())
        return module, module, _REGISTERS, 0, A100.max_threads_per_block

    def unload_module(self, module: Module) -> None:
        """It is Python's to free."""

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        kinds = tuple(source.signature.values())

        def launch(x: int, y: int, z: int, stream: int, module: Module, *others: Any) -> None:
            grid, given = (int(x), int(y), int(z)), others[4:]  # after Triton's metadata and hooks
            scratch = None
            if size := metadata.global_scratch_size * math.prod(grid):
                scratch = _allocation._allocator.get()(size, metadata.global_scratch_align, stream)
            parameters = module.parameters(metadata.name)
            passed = [*_flattened(kinds, given), ("*", scratch), ("*", None)]  # the last is its profiler's scratch
            values = [
                self._packed(position, kind, value, size)
                for position, ((kind, value), (_, size)) in enumerate(zip(passed, parameters, strict=False))
            ]
            if all(grid):
                geometry = (grid, (metadata.num_warps * A100.warp_size, 1, 1), metadata.shared)
                with self._failure_kept():
                    self._device.launch("triton", module, metadata.name, geometry, values, stream)

        return launch

    def _packed(self, position: int, kind: str, value: Any, size: int) -> bytes:
        if kind in _FLOATS:
            with np.errstate(over="ignore"):
                return packed(Argument("float64", value), _FLOATS[kind])
        if kind.startswith("*") and hasattr(value, "data_ptr"):
            tensor = value if isinstance(value, torch.Tensor) else value.base  # triton.reinterpret wraps one
            if on_host(tensor) and tensor.numel():
                raise ValueError(f"Pointer argument (at {position}) cannot be accessed from Triton (cpu tensor?)")
            self._memory.note(tensor)
            value = value.data_ptr()
        return (int(value or 0) % (1 << 8 * size)).to_bytes(size, "little")


def _flattened(kinds: Sequence[Any], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, tuple):
            yield from _flattened(kind, value)
        elif kind.startswith("tensordesc"):  # with no TMA, a descriptor is passed as its fields
            flags = [
                value.padding == "nan",
                *([value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []),
            ]
            yield "*", value.base
            yield from (("i", each) for each in (*value.shape, *value.strides, *flags, *value.shape, *value.strides))
        elif kind != "constexpr":
            yield kind, value
