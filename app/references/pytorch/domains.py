"""What an input's own values tell of those that it may hold. docs/tasks.md states the rules."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ops.own.description import InferredDomain

_GIVEN = InferredDomain(given=True)
_SPREAD = 0.25  # of a parameter that starts as a constant
_LEAST_FOR_A_PATTERN = 16  # elements
_SAMPLE = 1 << 16  # elements
_GLANCE = 64  # elements
_MOST_ZEROS = 0.2
_FEW_VALUES = 3


def of_parameter(tensor: Any) -> InferredDomain:
    """Around its own mean, by its own spread, so that a deep network neither overflows nor forgets its input."""
    if not (tensor.is_floating_point() and tensor.numel()):
        return _GIVEN
    values = tensor.reshape(-1)[:: tensor.numel() // _SAMPLE | 1].double()
    if not values.isfinite().all():
        return _GIVEN
    centre, spread = float(values.mean()), float(values.std(correction=0))
    positive = bool((values > 0).all())
    if abs(centre) <= spread / 2:
        fan_in = math.prod(tensor.shape[1:])
        centre, spread = 0.0, max(spread, fan_in**-0.5) if fan_in > 1 else spread or _SPREAD
    else:
        spread = max(spread, _SPREAD * abs(centre))
    return InferredDomain(around=(centre, spread), scalar=True, finite=True, positive=positive)


def of_buffer(path: str, tensor: Any) -> InferredDomain:
    """Any but a norm's statistics is part of what the module means, as a causal mask is."""
    return of_parameter(tensor) if path.endswith(("running_mean", "running_var")) else _GIVEN


def of_integers(tensor: Any) -> InferredDomain:
    """Bools too."""
    if not tensor.numel() or _is_ordered(tensor.long()):
        return _GIVEN
    if tensor.dtype == torch.bool:
        return InferredDomain()
    values = tensor.long().unique()
    also = tuple(values[:1].tolist()) if len(values) > 2 and values[0] < 0 <= values[1] and values[0] >= -100 else ()
    low, high = int(values[len(also)]), int(values[-1])
    if low < 0 or tensor.dtype == torch.uint64:
        return InferredDomain(low=low, high=high) if tensor.dtype.is_signed else _GIVEN
    rows = tensor.long().sort().values
    distinct = bool(((rows.diff() != 0) | (rows[..., 1:] < 0)).all())
    return InferredDomain(low=low or -math.inf, below=high + 1, also=also, distinct=distinct and not also)


def _is_ordered(tensor: Any) -> bool:
    """Constant, or rising or falling along each row, as offsets, positions and causal masks are."""
    steps = torch.atleast_1d(tensor).diff()
    return bool((steps >= 0).all() or (steps <= 0).all())


def _range(tensor: Any) -> tuple[float, float] | None:
    """None unless all are finite."""
    low, high = map(float, tensor.aminmax())
    return (low, high) if math.isfinite(low) and math.isfinite(high) else None


def _widened(tensor: Any) -> Any:
    return tensor if tensor.dtype is torch.float64 else tensor.float()


def has_structure(tensor: Any) -> bool:
    """Of a task's floats. A kernel may rely on a triangular matrix, on signs or on probabilities."""
    if not tensor.numel():
        return False
    if (limits := _range(values := _widened(tensor))) is None:
        return True
    if tensor.numel() < _LEAST_FOR_A_PATTERN or limits[0] == limits[1]:
        return False
    # A glance at the start rules most patterns out, and the whole is looked at only for the rest.
    start, row = values.reshape(-1)[:_GLANCE], values[(0,) * (tensor.ndim - 1)]
    is_square = tensor.ndim > 1 and tensor.shape[-1] == tensor.shape[-2] > 1
    sums = (values.sum(axis) for axis in range(tensor.ndim) if tensor.shape[axis] > 1 and limits[0] >= 0)
    return (
        all(len(each.unique()) <= _FEW_VALUES for each in (start, values))
        or values.numel() - int(values.count_nonzero()) > _MOST_ZEROS * values.numel()
        or (is_square and all(torch.allclose(each, each.mT) for each in (values[..., :2, :2], values)))
        or any(bool(((each - 1).abs() < 0.02).all()) for each in sums)
        or (tensor.shape[-1] >= _LEAST_FOR_A_PATTERN and _is_ordered(row) and _is_ordered(values))
    )


def of_floats(tensor: Any, is_defined_on: Callable[[Any], bool]) -> InferredDomain:
    """Any number will do, unless the reference raises or gives NaN for signs or sizes that the tensor lacks."""
    if not tensor.numel() or (limits := _range(values := _widened(tensor))) is None:
        return InferredDomain()
    low, high = limits

    def takes(factor: int, *, signs: bool) -> bool:
        changed = (factor * values).contiguous()
        if signs:
            changed.view(-1)[::3].neg_()
        return is_defined_on(changed.to(tensor.dtype))

    if takes(8, signs=low >= 0):
        return InferredDomain()
    if low < 0 or not takes(8, signs=False):
        return InferredDomain(low=low, high=high, finite=True) if low < high else _GIVEN
    return InferredDomain() if takes(1, signs=True) else InferredDomain(positive=True)
