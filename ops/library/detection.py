"""Object detection, with torchvision's conventions. A box is x1, y1, x2, y2."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ops.answers import Answer
from ops.attrs import Fraction, Positive
from ops.axes import axes, filled
from ops.bounds.direct import known, true_values, unspecified
from ops.declare import op, sample, typed
from ops.domains import Drawing, Input, Structure, finite
from ops.dtypes import Array, Tensor, widened
from ops.layout import Shape
from ops.stitching import PIECE_ELEMENTS

_Side = Annotated[int, Field(strict=True, ge=1, le=128)]
Bins = Annotated[tuple[_Side, _Side], Field(description="[height, width], each from 1 to 128")]
Samples = Annotated[int, Field(strict=True, ge=-1, le=16, description="an integer from -1 to 16")]

_COORDINATE_ROUNDINGS = 8
_FLOAT32_ROUNDOFF = 2.0**-24
_MOST_OVERHANG = 4
_FEW_WEIGHTS = 1 << 20


def _shares(drawing: Drawing, shape: Shape) -> Array:
    """From 0 to 1. Outside the typical trial, half of them are multiples of 1/8, so that edges coincide."""
    shares = drawing.below(1 << 24, shape) / (1 << 24)
    return (
        shares if drawing.is_typical else np.where(drawing.below(2, (len(shares), 1)), shares, np.rint(8 * shares) / 8)
    )


def _are_boxes(boxes: Array, *_: object) -> object:
    return np.isfinite(boxes).all() and (boxes[:, 2:] >= boxes[:, :2]).all()


def _draw_boxes(boxes: Array, drawing: Drawing) -> None:
    """So crowded that about half are suppressed."""
    shares = _shares(drawing, boxes.shape)
    boxes[:, :2] = shares[:, :2] * 2 * math.isqrt(len(boxes))
    boxes[:, 2:] = widened(boxes[:, :2]) + 8 + 8 * shares[:, 2:]


def _overlaps(some: Tensor, boxes: Tensor) -> Tensor:
    """Intersection over union, [some, boxes]."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = np.maximum(high - low, 0)
        return sides[..., 0] * sides[..., 1]

    some = some[:, None]
    shared = area(np.maximum(some[..., :2], boxes[:, :2]), np.minimum(some[..., 2:], boxes[:, 2:]))
    return shared / (area(some[..., :2], some[..., 2:]) + area(boxes[:, :2], boxes[:, 2:]) - shared)


def _nearest_kept(answer: Answer) -> Array:
    """A choice is right if no two kept boxes overlap too much, and each other box does with a kept one as good."""
    boxes, scores, kept = answer.inputs["boxes"], true_values(answer.inputs["scores"]), answer.outputs["keep"] != 0
    explained, places = kept.copy(), np.flatnonzero(kept)
    for some in np.array_split(places, 1 + places.size * kept.size // PIECE_ELEMENTS):
        exceeds = _overlaps(boxes[some], boxes) > answer.attrs["iou_threshold"]
        doubtful = exceeds.margin > 0
        if (exceeds.value & ~doubtful & kept & (some[:, None] != np.arange(kept.size))).any():
            return answer.usual
        explained |= ((exceeds.value | doubtful) & (scores[some, None] >= scores)).any(0)
    return kept.astype(np.int64) if explained.all() else answer.usual


@op(
    [Input("boxes", structure=Structure("finite boxes", _draw_boxes, _are_boxes)), *finite("scores")],
    [typed("bool", "keep", nearest=_nearest_kept)],
    layout=axes(boxes="_n 4", scores="_n", keep="_n"),
    example=sample([65, 4]),
    also=["non_max_suppression"],
)
def nms(boxes: Tensor, scores: Tensor, *, iou_threshold: Fraction = 0.5) -> Array:
    """From the highest score down, a box is kept unless its intersection over union with a kept one is above
    iou_threshold. Equal scores may be taken in any order, and either is right within a rounding of the threshold."""
    corners, keep, suppressed = true_values(boxes), *np.zeros((2, len(boxes)), bool)
    for at in np.argsort(-true_values(scores), stable=True):
        if not suppressed[at]:
            keep[at] = True
            suppressed |= _overlaps(corners[at, None], corners)[0] > iou_threshold
    return keep


def _draw_regions(rois: Array, drawing: Drawing) -> None:
    """Outside the typical trial they may hang over the image's edges, or be smaller than a pixel."""
    images, _, height, width = drawing.shapes["x"]
    shares = np.sort(_shares(drawing, (len(rois), 4)).reshape(-1, 2, 2), 1)
    if not drawing.is_typical:
        shares = 1.5 * shares - 0.25
        shares[::4, 1] = shares[::4, 0] + (shares[::4, 1] - shares[::4, 0]) / max(height, width)
    rois[:, 0] = drawing.below(min(images, 256), (len(rois),))  # bfloat16 holds these
    rois[:, 1:] = (shares * (width, height) / drawing.attrs["spatial_scale"]).reshape(-1, 4)


def _are_regions(rois: Array, shapes: Mapping[str, Shape], attrs: Mapping[str, Any]) -> object:
    images, corners = widened(rois[:, 0]), widened(rois[:, 1:])
    is_near = (np.abs(corners) * attrs["spatial_scale"] <= _MOST_OVERHANG * max(shapes["x"][2:])).all()
    return is_near and _are_boxes(corners) and ((images >= 0) & (images < shapes["x"][0]) & (images % 1 == 0)).all()


def _bin_weights(x: Tensor, start: float, size: float, bins: int, samples: int, pixels: int) -> tuple[Tensor, slice]:
    """Along one axis: each bin's weights for the pixels that any of them touches, and those pixels."""
    centres = start + (np.arange(bins * samples) + 0.5) * size / max(bins * samples, 1)
    places = known(centres[:, None], x, roundings=_COORDINATE_ROUNDINGS * (abs(start) + size + 1))
    first, last = (min(max(math.floor(each), 0), pixels - 1) for each in (start - 1, start + size + 2))
    weights = np.maximum(1 - np.abs(np.clip(places, 0, pixels - 1) - np.arange(first, last + 1)), 0)
    weights = np.where((places < -1) | (places > pixels), 0, weights)
    return weights.reshape(bins, samples, last + 1 - first).sum(1) / max(samples, 1), slice(first, last + 1)


def _large_weights(known: Any) -> int:
    """One region's, for each sample and pixel along an axis. Few of them need no smaller blocks."""
    side = max(known._h, known._w)
    samples = max(known.output_size) * max(known.sampling_ratio, 1)
    weights = int(side * (samples + 2 * _MOST_OVERHANG * side * (known.sampling_ratio < 1)))
    return weights if weights > _FEW_WEIGHTS else 0


@op(
    [*finite("x"), Input("rois", structure=Structure("an image's number, then a box", _draw_regions, _are_regions))],
    layout=axes(
        check=filled("_n", "_h", "_w", "k"),
        temporary=_large_weights,
        x="_n c _h _w",
        rois="k 5",
        out="k c _p _q",
        _p=lambda known: known.output_size[0],
        _q=lambda known: known.output_size[1],
    ),
    example=sample({"x": [2, 3, 13, 17], "rois": [5, 5]}, output_size=[3, 4], spatial_scale=0.25),
    also=["roialign"],
)
def roi_align(
    x: Tensor,
    rois: Tensor,
    *,
    output_size: Bins,
    spatial_scale: Positive = 1.0,
    sampling_ratio: Samples = -1,
    aligned: bool = False,
) -> Tensor:
    """Each bin of a scaled box is the mean of sampling_ratio^2 bilinear samples of x [N, C, H, W]. Below 1, that ratio
    is the bin's size, rounded up. Samples more than a pixel outside count as 0. With aligned, the box moves back by
    half a pixel; without, it is at least one pixel wide."""
    scales_exactly = math.frexp(spatial_scale)[0] == 0.5

    def pooled(roi: Array) -> Tensor:
        starts, stops = roi[[[2, 1], [4, 3]]] * spatial_scale - 0.5 * aligned
        sizes = np.maximum(stops - starts, 0 if aligned else 1)
        ratios = sizes / output_size
        samples = np.ceil(ratios).astype(int) if sampling_ratio < 1 else [sampling_ratio] * 2
        (down, rows), (across, columns) = map(_bin_weights, (x, x), starts, sizes, output_size, samples, x.shape[2:])
        out = down @ x[min(int(roi[0]), len(x) - 1), :, rows, columns] @ across.T
        # A rounding may change the number of samples.
        gaps = np.abs(ratios - np.rint(ratios))
        close = (gaps < _COORDINATE_ROUNDINGS * _FLOAT32_ROUNDOFF * (np.abs(starts) + sizes)) & (stops - starts > 0)
        return unspecified(out, sampling_ratio < 1 and (close & ((gaps > 0) | (not scales_exactly))).any())

    return np.stack([pooled(roi) for roi in true_values(rois)])
