"""Joining, padding, gathering and scattering."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ops.bounds import Bounded, exact
from ops.dtypes import Tensor
from ops.layout import Shape
from ops.own.aten.rules.elementwise import scaled
from ops.own.aten.rules.table import rule, values_of

Index = tuple[Any, ...]

rule("stack", exact=True)(lambda tensors, dim=0: np.stack(tensors, dim))
rule("flip", exact=True)(lambda x, dims: np.flip(x, dims) if x.ndim else x)
rule("repeat", exact=True)(np.tile)
rule("tril", exact=True)(lambda x, diagonal=0: np.tril(x, diagonal))
rule("triu", exact=True)(lambda x, diagonal=0: np.triu(x, diagonal))
rule("roll", exact=True)(lambda x, shifts, dims=(): np.roll(x, shifts, dims or None))


@rule("cat", exact=True)
def _join(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return np.concatenate([each for each in tensors if each.shape != (0,)] or tensors[:1], dim)


def _padded(x: Tensor, pad: Sequence[int], **how: Any) -> Tensor:
    """`pad` starts at the last axis, and crops where it is negative."""
    widths = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2], strict=True))
    grown = np.pad(x, np.maximum(widths, 0), **how) if x.ndim else x
    return grown[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]


rule("constant_pad_nd")(lambda x, pad, value=0: _padded(x, pad, constant_values=value))
rule(*(f"reflection_pad{rank}d" for rank in "123"), exact=True)(lambda x, pad: _padded(x, pad, mode="reflect"))
rule(*(f"replication_pad{rank}d" for rank in "123"), exact=True)(lambda x, pad: _padded(x, pad, mode="edge"))


def _from_start(index: Tensor) -> Tensor:
    """NumPy would count a negative one from the end."""
    if (lowest := np.min(values_of(index), initial=0)) < 0:
        raise IndexError(f"index {lowest} is out of range")
    return index


def _at(indices: Sequence[Tensor]) -> Index:
    return tuple(slice(None) if each is None else each for each in indices)


def _along(dim: int, index: Tensor) -> Index:
    places = list(np.indices(index.shape, sparse=True))
    places[dim] = _from_start(index)
    return tuple(places)


def _slices(x: Tensor, dim: int, index: Tensor) -> Index:
    return (*(slice(None),) * (dim % x.ndim), _from_start(index).reshape(-1))


rule("index", "_unsafe_index", exact=True)(lambda x, indices: x[_at(indices)])
rule("embedding", exact=True)(lambda table, index, *_: table[_from_start(index)])
rule("index_select", exact=True)(lambda x, dim, index: x[_slices(x, dim, index)] if x.ndim else x)


@rule("gather", exact=True)
def _gather(x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    return x[_along(dim, index)] if x.ndim and index.ndim else NotImplemented


def _put(x: Tensor, index: Index, values: Tensor, combine: np.ufunc | None = None) -> Tensor:
    result = x.copy()
    if combine:
        combine.at(result, index, values)
    else:
        result[index] = values
    return np.copy(result)  # one that has been assigned to makes every later step copy


def _scattered(x: Tensor, index: Index, values: Tensor, *, adds: bool) -> Tensor:
    """Where unequal values go to one place, PyTorch does not say which stays."""
    result = _put(x, index, values, np.add if adds else None)
    if adds or not isinstance(result, Bounded):
        return result
    plain: Any = tuple(map(exact, index))
    lowest, highest = np.full(x.shape, np.inf), np.full(x.shape, -np.inf)
    np.minimum.at(lowest, plain, values_of(values))
    np.maximum.at(highest, plain, values_of(values))
    return result.unknown_where(lowest < highest)


@rule("index_put", "_unsafe_index_put", "_index_put_impl")
def _index_put(x: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False, *_: Any) -> Tensor:
    index = _at(indices)
    if len(index) == 1 and index[0].dtype.kind == "b" and not values.ndim:
        mask = index[0].reshape(index[0].shape + (1,) * (x.ndim - index[0].ndim))
        return np.where(mask, x + values if accumulate else values, x)
    return _scattered(x, index, values, adds=accumulate)


@rule("scatter")
def _scatter(x: Tensor, dim: int, index: Tensor, source: Tensor, *, reduce: str | None = None) -> Tensor:
    if reduce == "multiply" or not (x.ndim and index.ndim):
        return NotImplemented
    values = source[tuple(map(slice, index.shape))] if np.ndim(source) else source
    return _scattered(x, _along(dim, index), values, adds=bool(reduce))


rule("scatter_add")(lambda *args: _scatter(*args, reduce="add"))


@rule("index_add")
def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    return _put(x, _slices(x, dim, index), scaled(source, alpha), np.add) if x.ndim else NotImplemented


@rule("embedding_dense_backward")
def _embedding_backward(dy: Tensor, index: Tensor, rows: int, padding: int, by_frequency: bool) -> Tensor:
    places, terms = exact(index).reshape(-1), dy.reshape(-1, dy.shape[-1])
    terms = terms / np.bincount(places)[places, None] if by_frequency else terms
    kept = places != padding
    return _put(np.zeros_like(terms, shape=(rows, dy.shape[-1])), (places[kept],), terms[kept], np.add)


def _cut(rank: int, dim: int, part: slice | int) -> Index:
    return (*(slice(None),) * (dim % rank), part)


@rule("slice_backward", exact=True)
def _slice_backward(dy: Tensor, shape: Shape, dim: int, *limits: int) -> Tensor:
    return _put(np.zeros_like(dy, shape=shape), _cut(len(shape), dim, slice(*limits)), dy)


@rule("select_backward", exact=True)
def _select_backward(dy: Tensor, shape: Shape, dim: int, index: int) -> Tensor:
    return _put(np.zeros_like(dy, shape=shape), _cut(len(shape), dim, index), dy)
