"""How each op lines up the axes of its tensors. It pins those along which it combines or moves elements."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from ops.layout import Shape
from ops.own.aten.layouts import Layout
from ops.own.aten.rules.attention import SCORES_AT_ONCE
from ops.own.tracing import Axis

Dim = tuple[Axis, ...]
"""The axes that a reshape has merged into one of a tensor's dimensions. None if its size is 1."""
Dims = tuple[Dim, ...]
Arguments = dict[str, Any]

_POINTWISE = "_to_copy copy fill zero masked_fill mish hardswish log_sigmoid_forward _prelu_kernel floor_divide"
_ALONG = (
    "sum mean prod amax amin any all argmax argmin logsumexp max min cumsum cumprod var std var_mean std_mean "
    "linalg_vector_norm sort topk _softmax _safe_softmax _log_softmax _softmax_backward_data "
    "_log_softmax_backward_data glu cat gather flip"
)
_LEADING: dict[str, Callable[[Arguments], tuple[int, int]]] = {
    # How many of the first operands keep how many of their first dimensions.
    **dict.fromkeys(["convolution", "native_group_norm"], lambda _: (1, 1)),
    **dict.fromkeys(["max_pool2d_with_indices", "avg_pool2d", "_adaptive_avg_pool2d"], lambda _: (1, -2)),
    **dict.fromkeys(["max_pool3d_with_indices", "avg_pool3d", "_adaptive_avg_pool3d"], lambda _: (1, -3)),
    "native_layer_norm": lambda given: (1, -len(given["normalized_shape"])),
    "constant_pad_nd": lambda given: (1, given["self"].ndim - len(given["pad"]) // 2),
    "nll_loss_forward": lambda given: (2, int(given["reduction"] == 0 and given["self"].ndim > 1)),
}


def fresh(shape: Shape, *, pinned: bool) -> Dims:
    return tuple((Axis(size, pinned=pinned),) if size != 1 else () for size in shape)


def pin(dims: Iterable[Dim]) -> None:
    for dim in dims:
        for axis in dim:
            axis.pin()


def joined(*dims: Dim) -> Dim:
    first, *others = [each for each in dims if each] or [()]
    for other in others:
        if [axis.size for axis in other] != [axis.size for axis in first]:
            pin(dims)
            break
        for axis, same in zip(first, other, strict=True):
            axis.join(same)
    return first


def broadcast(*tensors: Dims) -> Dims:
    rank = max(map(len, tensors))
    return tuple(joined(*(each[at] for each in tensors if len(each) >= -at)) for at in range(-rank, 0))


class TracedStorage:
    """Stands for a tensor's storage: the axes that lie in it, outermost first."""

    def __init__(self, dims: Dims, layout: Layout) -> None:
        order = sorted(range(len(dims)), key=lambda at: -layout.strides[at])
        self.axes = tuple(axis for at in order for axis in dims[at])
        self._strides = [math.prod(axis.size for axis in self.axes[at + 1 :]) for at in range(len(self.axes))]

    def seen_through(self, view: Layout) -> Dims:
        """A dimension has those axes that it runs over whole. The rest are sliced or split, and so pinned."""
        runs = [self._run(*each) for each in zip(view.shape, view.strides, strict=True)]
        loose = [each for *each, run in zip(view.shape, view.strides, runs, strict=True) if not run]
        taken = [at for run in runs for at in run]
        for at, (axis, stride) in enumerate(zip(self.axes, self._strides, strict=True)):
            span = axis.size * stride
            within = view.offset % span + sum((size - 1) * step for size, step in loose if step % span)
            if taken.count(at) != 1 or within >= stride:
                axis.pin()
        return tuple(
            tuple(self.axes[at] for at in run) or fresh((size,), pinned=stride != 0)[0]
            for size, stride, run in zip(view.shape, view.strides, runs, strict=True)
        )

    def _run(self, size: int, stride: int) -> range:
        if size > 1 and stride in self._strides:
            last = self._strides.index(stride)
            for first in range(last + 1):
                if self.axes[first].size * self._strides[first] == size * stride:
                    return range(first, last + 1)
        return range(0)


def of_results(op: Any, given: Arguments, operands: Sequence[Dims], shapes: Sequence[Shape]) -> list[Dims]:
    """`given` has the op's arguments by name, and `operands` the dimensions of the tensors among them.

    Any beyond those for `shapes` are of temporaries.
    """
    name = op._opname
    if not operands or name.startswith("new_"):
        return [fresh(shape, pinned=name in ("arange", "eye", "linspace")) for shape in shapes]
    if torch.Tag.pointwise in op.tags or name in _POINTWISE.split() or name.endswith("_like"):
        return [_completed(broadcast(*operands), shape) for shape in shapes]
    if name in ("mm", "bmm", "addmm", "baddbmm"):
        *start, a, b = operands
        pin([joined(a[-1], b[-2])])
        return [broadcast((*broadcast(a[:-2], b[:-2]), a[-2], b[-1]), *start)]
    if name == "embedding":
        pin(operands[0][:1])
        return [(*operands[1], operands[0][1])]
    if name == "_scaled_dot_product_flash_attention_for_cpu":
        return _attention(*operands, causal=given.get("is_causal", False))
    if name.startswith("_native_batch_norm_legit"):
        x, *vectors = operands
        channels = joined(x[1], *(each[0] for each in vectors))
        pin(() if name.endswith("no_training") else (x[0], *x[2:]))
        return [(x[0], channels, *x[2:]), *(_completed([channels], shape) for shape in shapes[1:])]
    along = given.get("dim", given.get("dims"))
    if name in _ALONG.split() and along not in (None, ()) and len(set(map(len, operands))) == 1 and operands[0]:
        return _along(operands, {each % len(operands[0]) for each in _as_tuple(along)}, shapes)
    count, rank = _LEADING[name](given) if name in _LEADING else (1, 0)
    kept = broadcast(*(each[:rank] for each in operands[:count]))
    for at, each in enumerate(operands):
        pin(each[rank:] if at < count else each)
    return [_completed(kept, shape) for shape in shapes]


def _attention(q: Dims, k: Dims, v: Dims, *mask: Dims, causal: bool) -> list[Dims]:
    """The output, each row's logsumexp, and the scores. A causal query depends on its place, so its rule cuts those."""
    heads = joined(q[0], k[0], v[0]), joined(q[1], k[1], v[1])
    *rows, keys = broadcast((*heads, q[2], joined(k[2], v[2])), *mask)
    pin([keys, q[3], k[3], v[3], rows[2] if causal else ()])
    in_a_piece = min(math.prod(axis.size for axis in (*rows[2], *keys)), 2 * SCORES_AT_ONCE)
    scores = (*rows[:2], *fresh((in_a_piece,), pinned=True)) if causal else (*rows, keys)
    return [(*rows, v[3]), tuple(rows), scores]


def _as_tuple(along: Any) -> Shape:
    return (along,) if isinstance(along, int) else tuple(along)


def _along(operands: Sequence[Dims], along: set[int], shapes: Sequence[Shape]) -> list[Dims]:
    pin(each[at] for each in operands for at in along)
    kept = {}
    for at in sorted(set(range(len(operands[0]))) - along):
        kept[at] = joined(*(each[at] for each in operands))
        if not all(each[at] for each in operands):  # gather's index does not broadcast
            pin([kept[at]])
    return [
        _completed([kept.get(at) for at in range(len(shape))] if len(shape) > len(kept) else [*kept.values()], shape)
        for shape in shapes
    ]


def _completed(known: Sequence[Dim | None], shape: Shape) -> Dims:
    """With pinned axes wherever `known` has none of the right size."""
    dims = list(fresh(shape, pinned=True))
    for at, dim in enumerate(known[: len(shape)]):
        if dim is not None and math.prod(axis.size for axis in dim) == shape[at]:
            dims[at] = dim
        elif dim and math.prod(shape):
            pin([dim])
    return tuple(dims)
