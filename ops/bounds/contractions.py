"""`einsum` and its relatives, each as matrix products from left to right."""

import math
from typing import Any

import numpy as np

from ops.bounds.array import first_bounded
from ops.bounds.rules import UnboundedCallError, rule
from ops.dtypes import Tensor

_BATCH_LABELS = "".join(map(chr, range(0x3B1, 0x3C9)))  # for the axes under "...": letters that NumPy refuses


@rule("einsum")
def _einsum(_: object, subscripts: Any, *operands: Any, optimize: Any = False) -> Tensor:
    if not isinstance(subscripts, str):
        raise UnboundedCallError("no error bound is known for einsum with lists of axes; use a subscript string")
    tensors: list[Tensor] = [first_bounded(*operands).lift(each) for each in operands]
    # NumPy checks the subscripts, on one element of each operand.
    np.einsum(subscripts, *(np.zeros((1,) * each.ndim) for each in tensors))
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = [
        labels.replace("...", _BATCH_LABELS[: tensor.ndim - len(labels) + 3][::-1])
        for labels, tensor in zip(given.split(","), tensors, strict=True)
    ]
    batch = "".join(each for each in _BATCH_LABELS[::-1] if each in "".join(terms))
    once = sorted(each for each in given if each.isalpha() and given.count(each) == 1)
    wanted = wanted.replace("...", batch) if arrow else batch + "".join(once)

    result, labels = _reduced(tensors[0], terms[0], wanted + "".join(terms[1:]))
    for at in range(1, len(tensors)):
        later = wanted + "".join(terms[at + 1 :])
        result, labels = _contracted(result, labels, *_reduced(tensors[at], terms[at], later + labels), later)
    return result.transpose([labels.index(each) for each in wanted])


def _reduced(tensor: Tensor, labels: str, needed: str) -> tuple[Tensor, str]:
    """With repeated labels taken as a diagonal, and those that nothing needs summed away."""
    while repeated := next((each for each in labels if labels.count(each) > 1), None):
        first, second = labels.index(repeated), labels.rindex(repeated)
        tensor = np.diagonal(tensor, 0, first, second)
        labels = labels[:first] + labels[first + 1 : second] + labels[second + 1 :] + repeated
    axes = tuple(axis for axis, each in enumerate(labels) if each not in needed)
    return tensor.sum(axes) if axes else tensor, "".join(each for each in labels if each in needed)


def _contracted(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    sizes = dict(zip(left, a.shape, strict=True))
    for label, size in zip(right, b.shape, strict=True):
        sizes[label] = np.broadcast_shapes((sizes.get(label, 1),), (size,))[0]
    batch, inner = ([each for each in left if each in right and (each in needed) == kept] for kept in (True, False))
    rows, columns = [each for each in left if each not in right], [each for each in right if each not in left]

    def grouped(tensor: Tensor, labels: str, *groups: list[str]) -> Tensor:
        order = [each for group in groups for each in group]
        tensor = np.broadcast_to(tensor.transpose([labels.index(each) for each in order]), [sizes[x] for x in order])
        return tensor.reshape([math.prod(sizes[each] for each in group) for group in groups])

    a, b = grouped(a, left, batch, rows, inner), grouped(b, right, batch, inner, columns)
    labels = batch + rows + columns
    return (a @ b if inner else a * b).reshape([sizes[each] for each in labels]), "".join(labels)


@rule("tensordot")
def _tensordot(_: object, a: Any, b: Any, axes: Any = 2) -> Tensor:
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    left, right = list("abcdefghijklm"[: np.ndim(a)]), list("nopqrstuvwxyz"[: np.ndim(b)])
    for first, second in zip(*pairs, strict=True):
        right[second] = left[first]
    return np.einsum(f"{''.join(left)},{''.join(right)}", a, b)


@rule("dot", "inner")
def _dot(function: Any, a: Any, b: Any) -> Tensor:
    if not (np.ndim(a) and np.ndim(b)):
        return a * b
    return np.tensordot(a, b, (-1, -2 if function is np.dot and np.ndim(b) > 1 else -1))


@rule("vdot")
def _flat_dot(_: object, a: Any, b: Any) -> Tensor:
    return np.ravel(a) @ np.ravel(b)


@rule("outer")
def _outer(_: object, a: Any, b: Any) -> Tensor:
    return np.ravel(a)[:, None] * np.ravel(b)
