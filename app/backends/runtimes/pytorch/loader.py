"""Loads a PyTorch kernel, and calls it on the worker's buffers."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torch._dynamo
import triton

from app.backends.project import Project
from app.backends.runtimes.exchange import read_artifact
from app.backends.runtimes.project_imports import place_of
from app.backends.runtimes.pytorch import extensions, remarks, triton_driver
from app.backends.runtimes.pytorch.autotune import Configs
from app.backends.runtimes.pytorch.backward import Backward
from app.backends.runtimes.pytorch.devices import Processor, RealGpu, VirtualGpu
from app.backends.runtimes.pytorch.entry import Entry
from app.backends.runtimes.pytorch.fake_cuda import FakeCuda
from app.backends.runtimes.pytorch.memory import Memory, raw
from app.backends.runtimes.pytorch.observer import Observer
from app.backends.runtimes.pytorch.tensors import Tensors, layout_of
from app.backends.runtimes.reports import Found, compiling, tell, tell_activity
from app.backends.runtimes.user_code import blamed, entry_of
from app.sandbox.kernel_host import COMPILED, COMPILING, Argument, Call, KernelFaultError, Launch, Load
from ops.own.invocation import seed_all
from ops.own.task_file import with_sizes


def _warm_up() -> None:
    """In the fork server, since PyTorch sets each op up at its first call under a mode."""
    triton_driver.warm_up()
    with FakeCuda(), Observer(Memory(), None), torch.no_grad():
        weight = torch.nn.Linear(2, 2).weight
        torch.empty_like(weight).copy_(torch.ones(4).view(2, 2) * torch.zeros(2) + weight.t().clone())[0, 0].item()


_warm_up()


def open_ahead(address: str) -> None:
    torch.cuda.set_device(int(address))


def open_device(address: str, sanitized: bool) -> Load:
    # This process's folder is its own, so no job can leave a build for another.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path("inductor").absolute())
    triton.knobs.cache.dir = str(Path("triton").absolute())
    triton.compiler.compile = compiling()(triton.compiler.compile)
    torch._dynamo.on_compile_start(lambda *_: tell(COMPILING))
    torch._dynamo.on_compile_end(lambda *_: tell(COMPILED))
    extensions.install()
    triton_driver.note_failed_launches()
    return partial(_load, address)


def _load(address: str, artifact: int) -> Launch:
    order, source, _ = read_artifact(artifact)
    _exempt_imports()
    memory = Memory()
    place = RealGpu(memory, int(address)) if order["gpu"] else (VirtualGpu if order["virtual"] else Processor)(memory)
    return _Kernel(order, source.decode(), place, memory).launch


def _exempt_imports() -> None:
    """A large package, such as transformers, can take longer to import than a launch may."""
    execute = SourceFileLoader.exec_module

    def exempt(loader: SourceFileLoader, module: ModuleType) -> None:
        with contextlib.nullcontext() if place_of(loader.path, None) else compiling():
            execute(loader, module)

    SourceFileLoader.exec_module = exempt  # type: ignore[method-assign, assignment]


class _Kernel:
    def __init__(self, order: Mapping[str, Any], source: str, place: Processor, memory: Memory) -> None:
        self._order = order
        self._place = place
        self._memory = memory
        self._tensors = Tensors(memory, place.device)
        self._observer = place.observer
        self._configs = Configs(place.launched, place.observer.counts)
        source = with_sizes(source, order["calling"]["sizes"])
        seed_all(0)
        with self._watched():
            entry = entry_of(source, order["entry"], order["defines"], Project(*order["project"]))
            self._entry = Entry(entry, order, place.named_device)

    @contextlib.contextmanager
    def _watched(self, *, timed: bool = False) -> Iterator[None]:
        observing = contextlib.nullcontext() if timed else self._observer
        with torch._C._EnableTorchFunction(), self._place.running(), blamed(), observing:
            yield

    def launch(self, call: Call) -> int:
        with torch._C.DisableTorchFunction():  # the kernel may have left a mode on, as set_default_device does
            try:
                return self._called(call)
            except KernelFaultError:
                remarks.notes.pop(triton_driver.FALLBACK, None)
                raise
            finally:
                if not call.timed:
                    self._tell_activity()

    def _called(self, call: Call) -> int:
        order, tensors, entry = self._order, self._tensors, self._entry
        places = {name: each for (name, *_), each in zip(order["parameters"], call.arguments, strict=True)}
        self._prepare(call, places)
        held = entry.state.names if entry.state else set()
        inputs = {name: tensors.given(name, places[name]) for name in order["inputs"] if name not in held}
        layouts = {name: layout_of(each) for name, each in inputs.items()}
        backward = Backward(entry.calling, inputs, timed=call.timed) if entry.calling.gradients else None
        with self._watched(timed=call.timed), torch.no_grad():
            state = entry.state.load({name: tensors.buffer(places[name]) for name in held}) if entry.state else {}
            bound = entry.bound(inputs | state, backward)
            self._observer.counts.clear()
            results, nanoseconds = self._place.run(bound, timed=call.timed)
        with blamed(), torch.no_grad():
            self._memory.check()
            if moved := [name for name, each in inputs.items() if layout_of(each) != layouts[name]]:
                raise Found("input_modified", f"{moved[0]}: the kernel gave this input another shape or storage")
            for name, result in results.items():
                tensors.store(name, result, places[name], exact_rank=order["exact_rank"])
            if backward and (reused := backward.restore(results)):
                remarks.note(
                    "reused", f"the kernel writes its gradients over {', '.join(reused)}, which training allows"
                )
            # An output that was returned has taken the place of its input.
            left = (inputs | state).keys() - entry.calling.changed - {order["in_place"].get(name) for name in results}
            for name in left:
                tensors.bring_back((inputs | state)[name], places[name])
        return nanoseconds

    def _prepare(self, call: Call, places: Mapping[str, Argument]) -> None:
        self._place.prepare(call)
        self._configs.take(None if call.timed else call.config)
        blanks = (
            self._tensors.buffer(place)
            for name, place in places.items()
            if name not in self._order["inputs"] and name not in self._order["in_place"]
        )
        self._memory.poisons = {each.dtype: raw(each)[(0,) * each.ndim].clone() for each in blanks if each.numel()}

    def _tell_activity(self) -> None:
        tell_activity(
            self._place.launched,
            remarks.unchecked,
            torch_ops=self._observer.counts,
            verified_configs=self._configs.verified,
            configs=self._configs.most,
            notes=remarks.notes.values(),
            hints=[*remarks.hints, *(self._entry.state.hints() if self._entry.state else ())],
        )
