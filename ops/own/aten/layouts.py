"""The shapes, strides and dtypes of an op's results. PyTorch itself is asked, once for each form of a call."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from ops.layout import Shape
from ops.own.nesting import among, replaced

# PyTorch's meta device computes nothing, but is slower than a small call on zeros, and imports much on first use.
_MOST_COMPUTED = 1 << 16


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int
    dtype: Any

    @classmethod
    def of(cls, tensor: Any) -> "Layout":
        return cls(tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.dtype)

    @classmethod
    def contiguous(cls, shape: Shape, dtype: Any) -> "Layout":
        sizes = [max(size, 1) for size in shape]
        return cls(tuple(shape), tuple(math.prod(sizes[at + 1 :]) for at in range(len(shape))), 0, dtype)

    @property
    def extent(self) -> int:
        """How many elements its storage needs."""
        last = self.offset + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return last + 1 if all(self.shape) else 0

    @property
    def dense(self) -> "Layout":
        """The same, if it covers its storage without gaps."""
        return self if self.extent == math.prod(self.shape) else Layout.contiguous(self.shape, self.dtype)

    def zeros(self, device: str) -> Any:
        flat = (torch.empty if device == "meta" else torch.zeros)(self.extent, dtype=self.dtype, device=device)
        return flat.as_strided(self.shape, self.strides, self.offset)


def of_results(op: Any, args: Any, options: dict[str, Any]) -> Any:
    """Nested as the results are. It raises what PyTorch would for the call."""
    if "index_put" in op._opname:  # a mask of zeros would not fit the values
        op, args, options = torch.ops.aten.clone.default, args[:1], {}
    form = replaced(Layout.of, (args, tuple(options.items())))
    # 1, 1.0 and True are equal as keys, yet give other dtypes.
    return _of_results(op, *form, tuple(map(type, (*args, *options.values()))))


@lru_cache(maxsize=1 << 13)
def _of_results(op: Any, args: Any, options: Any, _: object) -> Any:
    def on(device: str) -> Any:
        given, named = replaced(lambda each: each.zeros(device), (args, dict(options)), Layout)
        named |= {"device": device} if any(each.name == "device" for each in op._schema.arguments) else {}
        return replaced(Layout.of, op(*given, **named))

    sizes = [math.prod(each.shape) for each in among(args, Layout)]
    if is_view(op) or not sizes or sum(sizes) > _MOST_COMPUTED:
        return on("meta")
    try:
        return on("cpu")
    except (RuntimeError, IndexError) as error:
        if not (isinstance(error, NotImplementedError) or "ZeroDivision" in str(error)):
            raise
        return on("meta")


def is_shaped_by_values(op: Any, args: Any) -> bool:
    if op is torch.ops.aten.index.Tensor:
        return any(each.dtype is torch.bool for each in among(args[1]))
    return torch.Tag.dynamic_output_shape in op.tags


def is_view(op: Any) -> bool:
    return bool(op.is_view or op is torch.ops.aten._unsafe_view.default or torch.Tag.inplace_view in op.tags)
