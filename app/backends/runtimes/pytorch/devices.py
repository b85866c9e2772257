"""Where a PyTorch kernel runs: what differs between the processor, the virtual GPU and a real one."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
import triton
from torch import Tensor

from app.backends.runtimes import virtual
from app.backends.runtimes.pytorch import cuda_answers, remarks
from app.backends.runtimes.pytorch.extension_runtime import runtime_for_extensions
from app.backends.runtimes.pytorch.fake_cuda import FakeCuda, on_host
from app.backends.runtimes.pytorch.memory import Memory
from app.backends.runtimes.pytorch.observer import Observer
from app.backends.runtimes.pytorch.tensors import same_bits
from app.backends.runtimes.pytorch.threads import Threads
from app.backends.runtimes.pytorch.triton_driver import VirtualDriver
from app.backends.runtimes.reports import UNCHECKED_ON_HARDWARE, Found
from app.backends.runtimes.virtual_device import Streams, VirtualDevice
from app.sandbox.kernel_host import Call
from app.virtual_gpu import Allocation

Results = Mapping[str, Tensor]
_WAIT_FOR_IT = "wait for it before returning, as with torch.cuda.current_stream().wait_stream(side)"
_FLUSH_BYTES = 256 << 20


class Processor:
    device = torch.device("cpu")
    """Where the tensors really are."""
    named_device = device
    """What the kernel's code calls it."""

    def __init__(self, memory: Memory, streams: Streams | None = None) -> None:
        self.launched: dict[tuple[str, str], int] = {}
        self.observer = Observer(memory, streams)

    def running(self) -> contextlib.AbstractContextManager[object]:
        """Around all of the kernel's code."""
        return contextlib.nullcontext()

    def prepare(self, call: Call) -> None:
        self.launched.clear()

    def run(self, function: Callable[[], Results], *, timed: bool) -> tuple[Results, int]:
        """With the nanoseconds that it took. Raises `KernelFaultError` if it leaves work undone."""
        started = time.perf_counter_ns()
        return function(), time.perf_counter_ns() - started


class VirtualGpu(Processor):
    named_device = torch.device("cuda", 0)

    def __init__(self, memory: Memory) -> None:
        self.gpu = VirtualDevice()
        super().__init__(memory, self.gpu.streams)
        self.launched, self._threads = self.gpu.launched, Threads(self.observer)
        self._buffers: Sequence[Allocation] = ()
        self.gpu.memory += [memory.allocations, lambda: self._buffers]
        cuda_answers.install(self.gpu.streams)
        self._driver = VirtualDriver(self.gpu, memory)
        self._driver.activate()
        self._runtime = runtime_for_extensions(self.gpu, memory)
        torch.compile = self._uncompiled
        torch.set_num_threads(1)  # nothing is timed here, and idle threads would spin while the virtual GPU works

    def _uncompiled(self, model: Any = None, **_: Any) -> Any:
        """Inductor would see CPU tensors, and write other code than it does for a GPU."""
        remarks.unchecked["the code that torch.compile would generate for a GPU: it ran uncompiled"] = None
        return self._uncompiled if model is None else model

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with virtual.reported(), self._driver.failure_raised(), FakeCuda():
            yield

    def prepare(self, call: Call) -> None:
        super().prepare(call)
        self._threads.begun.clear()
        self._runtime.memory.change_poison()
        self._buffers = virtual.allocations_of(call)

    def run(self, function: Callable[[], Results], *, timed: bool) -> tuple[Results, int]:
        results = function()
        if self._threads.late:
            raise Found(
                "race", "it returned while another of its threads was still at work; wait for that, as with join()"
            )
        if hosts := [name for name, each in results.items() if on_host(each)]:
            remarks.note("on host", f"it returned {hosts[0]} on the host, though its inputs were on the GPU")
        if work := self.gpu.streams.left_behind():
            raise Found("race", f"it returned with {work} left on a side stream; {_WAIT_FOR_IT}")
        return results, 0


class RealGpu(Processor):
    def __init__(self, memory: Memory, ordinal: int) -> None:
        super().__init__(memory)
        self.device = self.named_device = torch.device("cuda", ordinal)
        torch.cuda.set_device(ordinal)
        # PyTorch's own ops must be as exact as the dtype says, or a kernel would fail for calling them.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        # Taken before the kernel's code can replace them.
        self._synchronise, self._event = torch._C._cuda_synchronize, torch._C._CudaEventBase
        self._stream = torch.cuda.current_stream()
        triton.knobs.runtime.launch_enter_hook = self._count
        remarks.unchecked |= dict.fromkeys(
            [UNCHECKED_ON_HARDWARE, "work left on a side stream, unless it was still running at the return"]
        )

    def _count(self, metadata: Any) -> None:
        key = ("triton", metadata.get()["name"])
        self.launched[key] = self.launched.get(key, 0) + 1

    def run(self, function: Callable[[], Results], *, timed: bool) -> tuple[Results, int]:
        started, ended = self._event(True), self._event(True)
        self._synchronise()
        # Writing more than the cache holds empties it.
        torch.zeros(_FLUSH_BYTES * timed, dtype=torch.uint8, device=self.device)
        started.record(self._stream)
        results = function()
        ended.record(self._stream)
        at_return = {name: each.detach().clone() for name, each in results.items()}
        self._synchronise()
        for name, each in at_return.items():
            if not same_bits(each, results[name]):
                raise Found("race", f"{name} still changed after the return, on a side stream; {_WAIT_FOR_IT}")
        return results, round(started.elapsed_time(ended) * 1e6)
