"""Resizing planes to the attr `size`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ops.axes import Rule, axes, filled
from ops.bounds import Bounded
from ops.declare import op, sample
from ops.domains import finite
from ops.dtypes import FLOATS, Tensor
from ops.images import Format, from_nchw, image, plane_of, to_nchw
from ops.windows import Pair

_SAMPLE = sample([2, 3, 7, 9], size=[12, 5])


def _weight_cells(known: Any) -> int:
    """Each axis has a matrix of weights, and the first is applied before the second."""
    height, width = known.size
    return int(max(height * known.H, width * known.W, height * known.W))


def _resized(source: str, temporary: Callable[[Any], int] | None = _weight_cells) -> Rule:
    tensors: dict[str, Any] = {source: image("n c H W", "c0"), "out": image("n c P Q", "c0")}
    return axes(check=filled("H", "W"), temporary=temporary, **tensors, P=lambda s: s.size[0], Q=lambda s: s.size[1])


def _weights(like: Tensor, old: int, new: int, align_corners: bool) -> Tensor:
    """[new, old]: how much each old cell gives to each new one."""
    cells = np.arange(new)[:, None]
    places = cells * (old - 1) / max(new - 1, 1) if align_corners else (cells + 0.5) * old / new - 0.5
    distances = np.abs(np.clip(places, 0, old - 1) - np.arange(old))
    weights = np.maximum(1 - distances, 0)
    if not isinstance(like, Bounded):
        return weights.astype(like.dtype)
    # A kernel finds each place with a rounded scale, which errs more the further along it is.
    drift = 4 * like.arithmetic.library.roundoff * (np.abs(places) + 1)
    error = np.where(distances < 1 + drift, drift + weights * like.arithmetic.step.roundoff, 0)
    return Bounded(weights, None, like.arithmetic).off_by(error)


def _interpolated(x: Tensor, down: Tensor, across: Tensor, data_format: str) -> Tensor:
    return from_nchw(down @ to_nchw(x, data_format) @ across.T, data_format, x.shape[-1])


@op(finite("x"), layout=_resized("x"), example=_SAMPLE)
def resize_bilinear(x: Tensor, *, size: Pair, align_corners: bool = False, data_format: Format = "NCHW") -> Tensor:
    """Output cell p reads place (p + 0.5) H / P - 0.5, clamped to the plane, or p (H - 1) / (P - 1) with
    align_corners. There is no antialiasing."""
    down, across = (
        _weights(x, old, new, align_corners) for old, new in zip(plane_of(x, data_format), size, strict=True)
    )
    return _interpolated(x, down, across, data_format)


@op(finite("dy"), layout=_resized("dy"), example=_SAMPLE)
def resize_bilinear_grad(
    dy: Tensor, *, size: Pair, align_corners: bool = False, data_format: Format = "NCHW"
) -> Tensor:
    """The gradient of resize_bilinear, whose input had planes of this size."""
    down, across = (
        _weights(dy, old, new, align_corners) for old, new in zip(size, plane_of(dy, data_format), strict=True)
    )
    return _interpolated(dy, down.T, across.T, data_format)


@op(dtypes=(*FLOATS, "int8", "uint8"), layout=_resized("x", None), example=_SAMPLE, also=["upsampling"], in_parts=True)
def resize_nearest(x: Tensor, *, size: Pair, data_format: Format = "NCHW") -> Tensor:
    """Output cell p is input cell floor(p H / P), in exact arithmetic."""
    down, across = (np.arange(new) * old // new for old, new in zip(plane_of(x, data_format), size, strict=True))
    return from_nchw(to_nchw(x, data_format)[:, :, down[:, None], across], data_format, x.shape[-1])
