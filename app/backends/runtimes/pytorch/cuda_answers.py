"""What `torch.cuda` says and does where the GPU is the virtual one."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch
import torch.utils.checkpoint

from app.backends.runtimes import virtual_device
from app.backends.runtimes.pytorch import remarks
from app.backends.runtimes.pytorch.fake_cuda import FakeCuda, mark_on_host
from app.backends.runtimes.virtual_device import DEFAULT_STREAM, Streams
from app.virtual_gpu import limits

A100 = SimpleNamespace(
    name="NVIDIA A100 (virtual)",
    major=8,
    minor=0,
    total_memory=limits.MEMORY_BYTES,
    multi_processor_count=limits.MULTIPROCESSORS,
    max_threads_per_multi_processor=limits.RESIDENT_THREADS,
    max_threads_per_block=limits.BLOCK_THREADS,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=limits.DEFAULT_SHARED_BYTES,
    shared_memory_per_block_optin=limits.SHARED_BYTES,
    shared_memory_per_multiprocessor=164 << 10,
    L2_cache_size=40 << 20,
    warp_size=32,
    clock_rate=1_410_000,
    memory_clock_rate=1_215_000,
    memory_bus_width=5120,
    is_integrated=0,
)
_CONSTANTS = {
    "is_available": True,
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "device_count": 1,
    "current_device": 0,
    "get_device_name": A100.name,
    "get_device_capability": (A100.major, A100.minor),
    "get_device_properties": A100,
    "mem_get_info": (A100.total_memory, A100.total_memory),
    **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0),
    **dict.fromkeys(("init", "set_device", "empty_cache", "reset_peak_memory_stats"), None),
    **dict.fromkeys(("reset_max_memory_allocated", "set_per_process_memory_fraction", "ipc_collect"), None),
    **dict.fromkeys(("manual_seed", "manual_seed_all"), None),
    **dict.fromkeys(("device", "device_of", "_DeviceGuard"), contextlib.nullcontext()),
}
_ACCELERATOR = {
    "is_available": True,
    "device_count": 1,
    "current_accelerator": torch.device("cuda"),
    "current_device_index": 0,
    **dict.fromkeys(("set_device_index", "empty_cache"), None),
}
_SHARED_WITH_ACCELERATOR = ("synchronize", "current_stream", "set_stream")
_LEGACY_KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")
_FIRST_STREAM = 1 << 20  # clear of the runtime library's own


def install(streams: Streams) -> None:
    """For good, in a process that ends with its job. Code must also run within a `FakeCuda`."""
    vars(torch.cuda).update({name: _constant(value) for name, value in _CONSTANTS.items()} | _stream_api(streams))
    vars(torch.accelerator).update({name: _constant(value) for name, value in _ACCELERATOR.items()})
    vars(torch.accelerator).update({name: getattr(torch.cuda, name) for name in _SHARED_WITH_ACCELERATOR})
    vars(torch.cuda.streams).update(Stream=torch.cuda.Stream, Event=torch.cuda.Event)
    vars(torch).update(Stream=torch.cuda.Stream, Event=torch.cuda.Event)
    for name in (f"{kind}Tensor" for kind in _LEGACY_KINDS):
        members = {"__module__": "torch.cuda", "dtype": getattr(torch, name).dtype}
        setattr(torch.cuda, name, _LegacyType(name, (), members))
    torch.cuda.CUDAGraph = _NoGraph
    # The kernel may have chosen among a GPU's ways to compute attention.
    torch._C._set_sdp_use_math = _constant(None)
    # One generator serves both.
    torch.cuda.get_rng_state = lambda device=None: torch.get_rng_state()
    torch.cuda.set_rng_state = lambda state, device=None: torch.set_rng_state(state)
    torch.version.cuda = torch.version.cuda or "13.0"
    torch.from_numpy = _on_host(torch.from_numpy)
    # Its hooks ask for a tensor's device, now within the mode and now without.
    torch.utils.checkpoint._allowed_determinism_checks_to_fns["default"] = lambda x: {
        "shape": x.shape,
        "dtype": x.dtype,
    }
    vars(torch.cuda.nvtx).update(dict.fromkeys(("range_push", "range_pop", "mark"), _constant(0)))
    philox = torch.zeros(16, dtype=torch.uint8)  # the seed and the offset, which kernels that draw numbers take
    torch.cuda.default_generators = (SimpleNamespace(get_state=philox.clone, set_state=philox.copy_),)
    # Code that was pasted from torch.compile's output calls these.
    torch._C._cuda_getCurrentRawStream = lambda device: streams.current
    torch._C._dynamo.guards._empty_strided_cuda = lambda *layout: torch.empty_strided(
        *layout[:2], dtype=layout[2], device="cuda"
    )
    # PyTorch sets a mode aside while it handles a call, and a backward pass is one call.
    torch.autograd._engine_run_backward = _within_mode(torch.autograd._engine_run_backward)
    torch.autocast.__init__ = _casting_on_processor(torch.autocast.__init__)
    is_enabled, dtype_of = torch.is_autocast_enabled, torch.get_autocast_dtype
    torch.is_autocast_enabled = lambda device_type="cuda": is_enabled(device_type.replace("cuda", "cpu"))
    torch.get_autocast_dtype = lambda kind: dtype_of("cpu" if kind == "cuda" and is_enabled("cpu") else kind)
    torch.get_autocast_gpu_dtype = lambda: torch.get_autocast_dtype("cuda")
    torch.Generator = _Generator


class _Generator(torch.Generator):  # type: ignore[misc]
    def __new__(cls, device: object = None) -> Any:
        return super().__new__(cls)


class _LegacyType(type):
    """That of `torch.cuda.FloatTensor` and its like, which take either sizes or values."""

    dtype: torch.dtype

    def __call__(cls, *given: Any, device: object = None) -> Any:
        if all(isinstance(each, int | torch.Size) for each in given):
            return torch.empty(*given or (0,), dtype=cls.dtype, device="cuda")
        return torch.as_tensor(*given, dtype=cls.dtype).cuda()

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.dtype is cls.dtype and value.is_cuda


class _NoGraph:
    def __init__(self, *_: object, **__: object) -> None:
        remarks.unchecked["its CUDA graph, which the virtual GPU can't capture"] = None
        raise RuntimeError("the virtual GPU has no CUDA graphs")


def _constant(value: object) -> Callable[..., object]:
    return lambda *_, **__: value


def _on_host(function: Callable[[Any], torch.Tensor]) -> Callable[[Any], torch.Tensor]:
    def marking(array: Any) -> torch.Tensor:
        mark_on_host(tensor := function(array))
        return tensor

    return marking


def _within_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    def within(*args: Any, **kwargs: Any) -> Any:
        with FakeCuda():
            return function(*args, **kwargs)

    return within


def _casting_on_processor(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def mapped(self: object, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.float16
        init(self, device_type, dtype, *args, **kwargs)

    return mapped


def _stream_api(streams: Streams) -> dict[str, Any]:
    numbers = itertools.count(_FIRST_STREAM)

    class Event:
        def __init__(self, *_: Any, **__: Any) -> None:
            self.done: virtual_device.Event = virtual_device.Event()
            self.at = 0.0

        def record(self, stream: "Stream | None" = None) -> None:
            self.done, self.at = streams.record((stream or current_stream()).cuda_stream), time.perf_counter()

        def wait(self, stream: "Stream | None" = None) -> None:
            streams.wait((stream or current_stream()).cuda_stream, self.done)

        def synchronize(self) -> None:
            streams.synchronise(self.done)

        def query(self) -> bool:
            self.synchronize()
            return True

        def elapsed_time(self, end: "Event") -> float:
            return (end.at - self.at) * 1000

    class Stream:
        device = torch.device("cuda", 0)

        def __init__(self, *_: Any, stream_ptr: int | None = None, **__: Any) -> None:
            self.cuda_stream = next(numbers) if stream_ptr is None else stream_ptr
            self._entered = contextlib.ExitStack()

        def __eq__(self, other: object) -> bool:
            return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

        def __hash__(self) -> int:
            return self.cuda_stream

        def __enter__(self) -> "Stream":
            self._entered.enter_context(on_stream(self))
            return self

        def __exit__(self, *_: object) -> None:
            self._entered.close()

        def record_event(self, event: Event | None = None) -> Event:
            event = event or Event()
            event.record(self)
            return event

        def wait_event(self, event: Event) -> None:
            event.wait(self)

        def wait_stream(self, other: "Stream") -> None:
            other.record_event().wait(self)

        def synchronize(self) -> None:
            self.record_event().synchronize()

        def query(self) -> bool:
            return self.record_event().query()

    def current_stream(device: object = None) -> Stream:
        return Stream(stream_ptr=streams.current)

    def set_stream(stream: Stream) -> None:
        streams.current = stream.cuda_stream

    @contextlib.contextmanager
    def on_stream(stream: Stream | None) -> Iterator[None]:
        before = current_stream()
        set_stream(stream or before)
        try:
            yield
        finally:
            set_stream(before)

    return {
        "Event": Event,
        "Stream": Stream,
        "ExternalStream": lambda stream_ptr, *_, **__: Stream(stream_ptr=stream_ptr),
        "current_stream": current_stream,
        "default_stream": lambda device=None: Stream(stream_ptr=DEFAULT_STREAM),
        "set_stream": set_stream,
        "stream": on_stream,
        "synchronize": lambda device=None: streams.synchronise(),
    }
