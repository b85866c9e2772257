"""Putting a result together from its pieces."""

from typing import Any

import numpy as np

from ops.bounds.array import Bounded


def blank(shape: tuple[int, ...], like: Bounded) -> Bounded:
    return Bounded(np.empty(shape, like.dtype), None, like.arithmetic)


def store(whole: Bounded, index: tuple[Any, ...], piece: Bounded) -> None:
    """Into a `blank`. Assigning would copy that first, and keep two bounds where one or none will mostly do."""
    if whole.error is None and piece.error is not None:
        whole.error = np.zeros(whole.shape)
    if whole.result_error is None and piece.result_error is not None:
        whole.result_error = whole.margin.copy()
    whole.value[index], whole.additions, whole.summands = piece.value, piece.additions, piece.summands
    if whole.error is not None:
        whole.error[index] = piece.margin
    if whole.result_error is not None:
        whole.result_error[index] = piece.final_error
