"""Sees every PyTorch op of a kernel, from Python or C++: it guards what they allocate, and counts what they compute."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from app.backends.runtimes.pytorch import remarks
from app.backends.runtimes.pytorch.fake_cuda import FakeCuda, has_memory, mark_on_host, on_host
from app.backends.runtimes.pytorch.memory import Memory
from app.backends.runtimes.virtual_device import Streams
from ops.own.nesting import among

aten = torch.ops.aten

_UNWRITTEN = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_FILLED = {form.format(name) for name in ("zeros", "ones", "full") for form in ("{}", "{}_like", "new_{}")}
_FILLS_IN_PLACE = {"zero_", "fill_"}
_COPIES = {"clone", "_to_copy"}
_GUARDED = _UNWRITTEN | _FILLED | _COPIES
_EMPTY_FORMS = {
    aten.zeros.default: aten.empty.memory_format,
    aten.new_zeros.default: aten.new_empty.default,
    **dict.fromkeys((aten.zeros_like.default, aten.clone.default, aten._to_copy.default), aten.empty_like.default),
}
"""They give the same layout and touch no memory, so a large tensor is written only once."""
_RESIZES = {"resize_", "resize_as_"}
_NO_WORK = {"_unsafe_view", "_local_scalar_dense", "scalar_tensor", "set_", "record_stream", *_RESIZES}
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "addbmm"}
_TF32 = "TF32, which the kernel turns on for matrix products in PyTorch: they ran in float32, and lose 13 bits on a GPU"
_FACTORIES = {"empty", "zeros", "ones", "full", "arange"}
_MOVE_TO_GPU = aten._lazy_clone.default
"""An extension's build puts it before each `.to()`, which would do nothing here and so never be seen."""
_PYTORCHS_OWN = ("aten", "prim", "prims", "profiler", "inductor", "mkldnn", "mkl", "quantized")


class Observer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, memory: Memory, streams: Streams | None) -> None:
        """`streams` are the virtual GPU's."""
        super().__init__()
        self.counts: Counter[str] = Counter()
        self._memory = memory
        self._streams = streams

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or torch.compile would fall back on eager code wherever this mode is on."""
        return True

    def __torch_dispatch__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func.namespace not in _PYTORCHS_OWN:
            return self._custom(func, args, kwargs or {})
        with torch._C.DisableTorchFunction():
            if self._streams and func is _MOVE_TO_GPU and has_memory(args[0]):
                if self._memory.is_on_gpu(args[0]):
                    return args[0].detach()
                func = aten.clone.default
            name = func.overloadpacket.__name__
            result = (self._allocated if name in _GUARDED else self._run)(func, args, kwargs or {})
            works = not (func.is_view or name in _UNWRITTEN or name in _NO_WORK or func.namespace == "profiler")
            if works and name not in _FILLED and name not in _FILLS_IN_PLACE:
                self.counts[f"{func.namespace}.{name}"] += 1
            if self._streams:
                if works:
                    self._streams.queue(self._streams.current, f"{func.namespace}.{name}")
                if name in _PRODUCTS and result.dtype is torch.float32 and _is_tf32_on():
                    remarks.unchecked[_TF32] = None
                # Only C++ can leave the device out, since `FakeCuda` fills it in.
                if name in _FACTORIES and (kwargs or {}).get("device") is None and has_memory(result):
                    mark_on_host(result)
                for each in among(result) if name != "detach" else ():  # as from_blob does to foreign memory
                    self._memory.note(each)
        return result

    def _allocated(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The result of an op that makes a new tensor, between guard zones."""
        name = func.overloadpacket.__name__
        if func in _EMPTY_FORMS and all(map(has_memory, among(args))):
            blank = _EMPTY_FORMS[func](*args, **{key: each for key, each in kwargs.items() if key != "non_blocking"})
            blank = self._memory.guarded(blank) if has_memory(blank) and blank.numel() else blank
            return blank.copy_(args[0]) if name in _COPIES else blank.zero_()
        result = self._run(func, args, kwargs)
        if not (has_memory(result) and result.numel()):
            return result
        guarded = self._memory.guarded(result)
        return self._memory.poison(guarded) if name in _UNWRITTEN else guarded.copy_(result)

    def _run(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Memory between guard zones can't grow, so a tensor that has to is first moved out of it."""
        resizes = func.overloadpacket.__name__ in _RESIZES
        outs: list[Any] = [kwargs.get(each.name) for each in func._schema.arguments if each.is_out] if kwargs else []
        before = [
            (each, each.untyped_storage(), (each.storage_offset(), each.shape, each.stride()))
            for each in (args[:1] if resizes else outs)
            if has_memory(each)
        ]
        sizes = [storage.nbytes() for _, storage, _ in before]
        try:
            result = func(*args, **kwargs)
        except RuntimeError as error:
            if not before or "not resizable" not in str(error):
                raise
            for tensor, storage, layout in before:
                was_on_host = on_host(tensor)
                tensor.set_(storage.clone(), *layout)
                if was_on_host:
                    mark_on_host(tensor)
            result = func(*args, **kwargs)
        if resizes and before and result.untyped_storage().nbytes() > sizes[0]:
            self._memory.regrow(result, sizes[0])
        return result

    def _custom(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """An op of `torch.library` is the submitter's code too, so the modes go with it."""
        has_cuda = torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CUDA")
        with torch._C.DisableTorchFunction():
            on_gpu = self._streams or any(each.is_cuda for each in among((args, kwargs)))
        key = torch._C.DispatchKey.CUDA if on_gpu and (has_cuda or not self._streams) else torch._C.DispatchKey.CPU
        faking = (torch._C._EnableTorchFunction(), FakeCuda()) if self._streams else ()
        with contextlib.ExitStack() as modes:
            for each in (self, *faking):
                modes.enter_context(each)
            return func.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)


def _is_tf32_on() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")
