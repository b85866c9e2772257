"""The tensors that a kernel allocates: they start poisoned, lie between guard zones, and are known by their line."""

import weakref
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, from_numpy

from app.backends.project import at_place
from app.backends.runtimes.mirror import guard_zone, host_bytes
from app.backends.runtimes.pytorch.fake_cuda import has_memory, is_hosts, mark_on_host, on_host
from app.backends.runtimes.pytorch.remarks import calling_place
from app.sandbox.kernel_host import KernelFaultError
from app.virtual_gpu import Allocation

_ZONE = 4096
_HELD_BYTES = 64 << 20
"""Freed blocks are kept for a look at their zones, until so much more has been allocated."""


class Origin(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    file: str | None
    line: int | None

    @classmethod
    def of(cls, tensor: Tensor) -> "Origin":
        return cls(tensor.dtype, tuple(tensor.shape), *calling_place())

    def __str__(self) -> str:
        made = f" from {at_place('', self.line, self.file).removesuffix(': ')}" if self.line else ""
        return f"the {described(self.dtype, self.shape)} tensor{made}"


class _Block(NamedTuple):
    whole: Tensor
    zone: Tensor
    storage: weakref.ref[torch.UntypedStorage]
    origin: Origin


def described(dtype: torch.dtype, shape: tuple[int, ...]) -> str:
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}"


def raw(tensor: Tensor) -> Tensor:
    """To be copied. A bool's poison is neither 0 nor 1, and PyTorch would make it 1."""
    return tensor.view(torch.uint8) if tensor.dtype is torch.bool else tensor


@lru_cache(maxsize=4096)  # every launch lists all that are live
def _allocation(origin: Origin, address: int, size: int) -> Allocation:
    return Allocation(str(origin), address, host_bytes(address, size))


class Memory:
    def __init__(self) -> None:
        self.poisons: Mapping[torch.dtype, Tensor] = {}
        """The outputs' own for this launch, by which the worker knows an element that was never written."""
        self._blocks: list[_Block] = []
        self._made = self._unchecked_bytes = 0
        self._origins: weakref.WeakKeyDictionary[torch.UntypedStorage, Origin | None] = weakref.WeakKeyDictionary()
        self._stray: KernelFaultError | None = None

    def note(self, tensor: Tensor) -> None:
        if has_memory(tensor) and (storage := tensor.untyped_storage()) not in self._origins:
            self._origins[storage] = Origin.of(tensor)

    def pass_over(self, tensor: Tensor) -> None:
        """Its memory is another's to list."""
        self._origins[tensor.untyped_storage()] = None

    def is_on_gpu(self, tensor: Tensor) -> bool:
        """Memory that PyTorch only borrows, as with from_blob, counts as the host's."""
        return (storage := tensor.untyped_storage()) in self._origins and not is_hosts(storage)

    def allocations(self, *, on_host: bool = False) -> list[Allocation]:
        return [
            _allocation(origin, each.data_ptr(), each.nbytes())
            for each, origin in list(self._origins.items())
            if origin and each.nbytes() and is_hosts(each) == on_host
        ]

    def guarded(self, like: Tensor, device: torch.device | None = None, shift: int = 0) -> Tensor:
        """An unwritten tensor with the same strides. `shift` bytes put it out of line."""
        size, device = like.untyped_storage().nbytes(), device or like.device
        self._made, self._unchecked_bytes = self._made + 1, self._unchecked_bytes + size + 2 * _ZONE
        if self._unchecked_bytes > _HELD_BYTES:
            self._inspect()
        whole = torch.empty(shift + size + 2 * _ZONE, dtype=torch.uint8, device=device)[shift:]
        whole[:_ZONE] = whole[-_ZONE:] = zone = from_numpy(guard_zone(_ZONE, self._made)).to(device)
        storage = whole.untyped_storage()[shift + _ZONE : shift + _ZONE + size]
        self._origins[storage] = origin = Origin.of(like)
        self._blocks.append(_Block(whole, zone, weakref.ref(storage), origin))
        return whole.new_empty(0, dtype=like.dtype).set_(storage, like.storage_offset(), like.shape, like.stride())

    def poison(self, tensor: Tensor) -> Tensor:
        elements = tensor.new_empty(0).set_(tensor.untyped_storage())
        if tensor.dtype in self.poisons:
            raw(elements).copy_(self.poisons[tensor.dtype])
        else:  # NaN in every float format, and no usual integer
            elements.view(torch.uint8).fill_(0xFF if tensor.is_floating_point() else tensor.dtype is torch.bool or 0x5B)
        return tensor

    def regrow(self, tensor: Tensor, kept_bytes: int) -> None:
        """After its storage has grown. It gets guard zones, and the new part is poisoned."""
        grown = self.poison(self.guarded(tensor))
        grown.untyped_storage()[:kept_bytes].copy_(tensor.untyped_storage()[:kept_bytes])
        if on_host(tensor):
            mark_on_host(grown)
        tensor.set_(grown)

    def check(self) -> None:
        """Raises `KernelFaultError` if a guard zone has been written to."""
        self._inspect()
        if self._stray:
            raise self._stray

    def _inspect(self) -> None:
        for block in self._blocks:
            self._stray = self._stray or _stray_write(block)
        self._blocks, self._unchecked_bytes = [each for each in self._blocks if each.storage() is not None], 0


def _stray_write(block: _Block) -> KernelFaultError | None:
    for seen, nearest, side in (
        (block.whole[-_ZONE:], 0, "past the end"),
        (block.whole[:_ZONE], _ZONE - 1, "before the start"),
    ):
        if not torch.equal(seen, block.zone):
            elements = int(((seen != block.zone).nonzero() - nearest).abs().max()) // block.origin.dtype.itemsize + 1
            message = f"a write {elements:,} element{'s' * (elements > 1)} {side} of {block.origin}"
            return KernelFaultError(message, out_of_bounds=True)
    return None
