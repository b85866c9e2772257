"""The tensors that a reference sees. Each is a strided view of a `Storage`, as in PyTorch, so views need no rules."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from ops import dtypes
from ops.bounds import Bounded
from ops.dtypes import Array, DType, Tensor
from ops.errors import ReferenceFaultError
from ops.own.aten.layouts import Layout
from ops.own.aten.rules.table import values_of


def numpy_dtype(dtype: Any) -> DType:
    return np.dtype(str(dtype.to_real() if dtype.is_complex else dtype).removeprefix("torch."))


def torch_dtype(dtype: DType) -> Any:
    return getattr(torch, dtypes.name_of(np.dtype(dtype)))


def in_reals(layout: Layout) -> Layout:
    """A complex number is kept as a pair along a last axis."""
    if not layout.dtype.is_complex:
        return layout
    strides = (*(2 * each for each in layout.strides), 1)
    return Layout((*layout.shape, 2), strides, 2 * layout.offset, layout.dtype.to_real())


def as_array(tensor: Any) -> Array:
    """A real tensor's numbers, in float64, int64 or bool."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    wide = torch.float64 if tensor.is_floating_point() else torch.bool if tensor.dtype is torch.bool else torch.int64
    return np.asarray(tensor.to(wide, copy=True).numpy())


def _viewed(flat: Array, layout: Layout) -> Array:
    if layout.extent > len(flat):
        raise ReferenceFaultError("a view reaches past its tensor's memory")
    strides = [each * flat.strides[0] for each in layout.strides]
    return as_strided(flat[layout.offset :], layout.shape, strides, writeable=False)


class Storage:
    """No array is ever changed: a write makes a new one, when the storage is next read."""

    def __init__(self, content: Tensor | Callable[[], Tensor], layout: Layout) -> None:
        """`layout` covers it without gaps. A function is called only if the content is read."""
        self._content, self._layout = content, in_reals(layout)
        self._writes: list[tuple[Array, Tensor]] = []

    def read(self, layout: Layout) -> Tensor:
        layout = in_reals(layout)
        if layout[:3] == self._layout[:3] and not self._writes:
            return self._whole()
        flat = self._flat()
        return flat.moved(lambda array: _viewed(array, layout)) if isinstance(flat, Bounded) else _viewed(flat, layout)

    def write(self, layout: Layout, content: Tensor) -> None:
        layout = in_reals(layout)
        if layout[:3] == self._layout[:3]:
            self._content, self._writes = content, []
        else:
            self._writes.append((_viewed(self._places, layout), content))

    @cached_property
    def _places(self) -> Array:
        return np.arange(math.prod(self._layout.shape))

    def _whole(self) -> Tensor:
        if callable(self._content):
            self._content = self._content()
        return self._content

    def _flat(self) -> Tensor:
        order = sorted(range(len(self._layout.shape)), key=lambda axis: -self._layout.strides[axis])
        flat = self._whole().transpose(order).reshape(-1)
        if self._writes:
            sources, start = self._places.copy(), flat.size
            for places, _ in self._writes:
                sources[places.ravel()] = np.arange(start, start + places.size)
                start += places.size
            flat = np.concatenate([flat, *(each.reshape(-1) for _, each in self._writes)])[sources]
        if self._writes or not np.may_share_memory(values_of(flat), values_of(self._content)):
            # The next view need not copy it again.
            self._content = flat.reshape([self._layout.shape[axis] for axis in order]).transpose(np.argsort(order))
            self._writes = []
        return flat


class Hollow(torch.Tensor):  # type: ignore[misc]
    """To PyTorch it has a shape, strides and a dtype, and no data."""

    held: Any
    """Its storage."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls: Any, held: Any, layout: Layout) -> Any:
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout[:3], dtype=layout.dtype, device="cpu")
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise ReferenceFaultError("it uses a tensor that it kept from an earlier call, or in another thread")

    @property
    def data(self) -> Any:
        return self.detach()

    @data.setter
    def data(self, other: Any) -> None:
        self.become(other.detach())

    def become(self, other: "Hollow") -> None:
        self.held = other.held
        with torch._C._DisableTorchDispatch():
            torch.Tensor.data.__set__(self, other)

    def tolist(self) -> Any:
        return [each.tolist() for each in self] if self.ndim else self.item()

    def numpy(self, *, force: bool = False) -> Array:
        raise ReferenceFaultError(".numpy() would drop the error bound; write that step in PyTorch")

    def __repr__(self) -> str:
        return f"tensor(..., size={tuple(self.shape)}, dtype={self.dtype})"
