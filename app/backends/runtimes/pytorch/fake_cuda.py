"""Makes `cuda` mean the processor's memory, whatever the build of PyTorch.

Every tensor is really a CPU tensor. Those that would be on the host are marked, and all others answer as if on a GPU.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from app.backends.runtimes.pytorch import remarks
from ops.own.nesting import among

_CUDA, _CPU = torch.device("cuda", 0), torch.device("cpu")
_MARK = "kverify_on_host"
_ANSWERS: dict[Any, tuple[object, object]] = {  # on the GPU, and on the host
    Tensor.device.__get__: (_CUDA, _CPU),
    Tensor.is_cuda.__get__: (True, False),
    Tensor.is_cpu.__get__: (False, True),
    Tensor.get_device: (0, -1),
}
_ONLY_NAME_A_DEVICE = (torch.device, torch._C._nn._parse_to)
_TAKE_OTHERS_PLACE = (Tensor.to, Tensor.type_as)
_MAY_MIX = re.compile(r"^_[a-z]|^to$|^copy_$|_as_?$|[gs]etitem|^index_put|^__set__$|^new_|^is_|packed|lstm|gru|rnn|ctc")
"""The calls that may take tensors of the host beside those of a GPU."""


def has_memory(value: object) -> bool:
    is_plain = type(value) in (Tensor, torch.nn.Parameter) and not _functorch.is_functorch_wrapped_tensor(value)
    return is_plain and value.layout is torch.strided and not value.is_meta  # type: ignore[attr-defined]


def on_host(tensor: Tensor) -> bool:
    return has_memory(tensor) and is_hosts(tensor.untyped_storage())


def is_hosts(storage: torch.UntypedStorage) -> bool:
    return hasattr(storage, _MARK)


def mark_on_host(tensor: Tensor) -> None:
    setattr(tensor.untyped_storage(), _MARK, True)


class FakeCuda(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        args, kwargs = list(args), dict(kwargs or {})
        if func in _ONLY_NAME_A_DEVICE or (func in _ANSWERS and args[0].is_meta):
            return func(*args, **kwargs)
        if func in _ANSWERS:
            return _ANSWERS[func][on_host(args[0])]
        if func in (Tensor.pin_memory, Tensor.record_stream):
            return args[0] if func is Tensor.pin_memory else None
        if func in (Tensor.cuda, Tensor.cpu):
            func, args, kwargs = Tensor.to, [args[0], _CUDA if func is Tensor.cuda else _CPU], {}
        if func is Tensor.type and len(args) > 1 and (dtype := _legacy_cuda_dtype(args[1])):
            func, args, kwargs = Tensor.to, [args[0], _CUDA, dtype], {}
        kwargs.pop("pin_memory", None)
        given = list(among((args, kwargs)))
        target = _taken_target(func, args, kwargs, given)
        result = func(*args, **kwargs)
        if target is None and not (given and all(map(on_host, given))):
            _note_if_mixed(func, given)
            return result
        for each in among(result):
            if has_memory(each) and on_host(each) != (to_host := target is None or target.type == "cpu"):
                if any(has_memory(one) and one.untyped_storage() is each.untyped_storage() for one in given):
                    result = each = each.clone()  # a move between devices copies
                if to_host:
                    mark_on_host(each)
        return result


def _legacy_cuda_dtype(kind: object) -> torch.dtype | None:
    """Of `torch.cuda.FloatTensor` and its like, or of their names."""
    found = re.search(r"torch\.cuda\.(\w+Tensor)", str(kind))
    return getattr(torch, found[1]).dtype if found else None


def _note_if_mixed(func: Any, given: list[Tensor]) -> None:
    """It is no failure, since code that is meant for the processor runs here too."""
    if any(on_host(each) and each.ndim for each in given) and not _MAY_MIX.search(
        name := getattr(func, "__name__", "_a")
    ):
        remarks.note(
            "mixed", f"{name} mixes tensors of the host and of the GPU, which a real GPU refuses; give each a device"
        )


def _taken_target(func: Any, args: list[Any], kwargs: dict[str, Any], given: list[Tensor]) -> torch.device | None:
    """The device that a call names or implies. In its arguments, the processor takes the GPU's place."""
    if func in _TAKE_OTHERS_PLACE and len(given) > 1:
        return _CPU if on_host(given[1]) else _CUDA
    holder: Any = kwargs
    key: int | str = "device"
    if func is Tensor.to and len(args) > 1 and type(args[1]) in (str, int, torch.device):
        holder, key = args, 1
    elif kwargs.get("device") is None:
        if given or func not in _device._device_constructors():
            return None
        kwargs["device"] = _device.CURRENT_DEVICE or _CPU
    target = _CUDA if type(holder[key]) is int else torch.device(holder[key])
    if target.type == "cuda":
        holder[key] = _CPU
    return target
