"""The worker's buffers as a PyTorch kernel's tensors, and its results back in those buffers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, from_numpy

from app.backends.runtimes.mirror import extent, host_bytes
from app.backends.runtimes.pytorch.memory import Memory, described, raw
from app.backends.runtimes.reports import Found
from app.sandbox.kernel_host import Argument, KernelFaultError
from ops.own.calling import Calling
from ops.own.invocation import keys_in, tensors_in

_ALIGNMENT = 64


class Tensors:
    """An input stays the same object at the same address, so that an answer which was kept by either goes stale."""

    def __init__(self, memory: Memory, device: torch.device) -> None:
        self._memory = memory
        self._device = device
        self._buffers: dict[Argument, Tensor] = {}
        self._copies: dict[object, Tensor] = {}

    def buffer(self, place: Argument) -> Tensor:
        assert place.shape is not None and place.strides is not None
        if place not in self._buffers:
            tensor = torch.empty(place.shape if not extent(place) else 0, dtype=getattr(torch, place.dtype))
            if extent(place):
                storage = from_numpy(host_bytes(place.value, extent(place))).untyped_storage()
                self._memory.pass_over(tensor.set_(storage, 0, place.shape, place.strides))
            self._buffers[place] = tensor
        return self._buffers[place]

    def given(self, name: str, place: Argument) -> Tensor:
        tensor = self.buffer(place)
        if self._device.type == "cuda":
            shift = place.value % _ALIGNMENT
            if (key := (name, place._replace(value=shift))) not in self._copies:
                self._copies[key] = self._memory.guarded(tensor, self._device, shift)
            self._copies[key].untyped_storage().copy_(tensor.untyped_storage())
            tensor = self._copies[key]
        torch.autograd.graph.increment_version(tensor)
        return tensor

    def bring_back(self, tensor: Tensor, place: Argument) -> None:
        """So that the worker sees what became of an input."""
        if tensor is (buffer := self.buffer(place)) or tensor.dtype != buffer.dtype:  # a parameter that was cast
            return
        if (tensor.stride(), tensor.untyped_storage().nbytes()) == (place.strides, extent(place)):
            buffer.untyped_storage().copy_(tensor.untyped_storage())  # with any gaps
        else:
            buffer.copy_(tensor.reshape(buffer.shape))

    def store(self, name: str, result: Tensor, place: Argument, *, exact_rank: bool) -> None:
        """Raises `KernelFaultError` unless the result is what the caller was promised."""
        buffer = self.buffer(place)
        if type(result) not in (Tensor, torch.nn.Parameter) or result.layout is not torch.strided:
            kind = type(result).__name__ if type(result) is not Tensor else result.layout
            raise wrong_output(
                f"{name}: expected a plain torch.Tensor, got a {kind}, which could compute when it is read"
            )
        result = Tensor.detach(result)  # another object, without any methods that were set on this one
        one_value = not exact_rank and result.numel() == buffer.numel() == 1
        if result.dtype != buffer.dtype or (result.shape != buffer.shape and not one_value) or result.is_meta:
            got = described(result.dtype, result.shape) + " with no values" * result.is_meta
            raise wrong_output(f"{name}: expected {described(buffer.dtype, buffer.shape)}, got {got}")
        if (result.data_ptr(), result.stride()) != (buffer.data_ptr(), buffer.stride()):
            shares = result.untyped_storage() is buffer.untyped_storage()
            raw(buffer).copy_((raw(result).clone() if shares else raw(result)).reshape(buffer.shape))


def layout_of(tensor: Tensor) -> object:
    """What `unsqueeze_`, `t_`, `set_` or an assignment to `data` would change."""
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def same_bits(first: Tensor, second: Tensor) -> bool:
    return bool(torch.equal(*(each.detach().flatten().contiguous().view(torch.uint8) for each in (first, second))))


def wrong_output(message: str) -> KernelFaultError:
    return Found("mismatch", message)


def named(returned: Any, calling: Calling, in_place: Mapping[str, str]) -> dict[str, Tensor]:
    """An output that is written in place need not be returned."""
    outputs = calling.outputs
    if calling.is_bare and isinstance(returned, tuple | list | Mapping):
        raise wrong_output(f"expected it to return a tensor, as the reference does, got a {type(returned).__name__}")
    if isinstance(returned, Mapping) and calling.keys and (keys := keys_in(returned)) != calling.keys:
        raise wrong_output(f"expected it to return the keys {', '.join(calling.keys)}, got {', '.join(keys)}")
    if isinstance(returned, Mapping) and returned.keys() == set(outputs):
        returned = [returned[name] for name in outputs]
    results = [each for _, each in tensors_in(returned)]
    for names in (outputs, [name for name in outputs if name not in in_place]):
        if len(names) == len(results):
            return dict(zip(names, results, strict=True))
    got = f"{len(results)}" if results else type(returned).__name__
    raise wrong_output(
        f"expected it to return {len(outputs)} tensor{'s' * (len(outputs) > 1)} ({', '.join(outputs)}), got {got}"
    )
