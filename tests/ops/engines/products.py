import itertools

import ml_dtypes
import numpy as np

F = np.float32


def split_k(a, b, step=32):
    return sum(a[:, at : at + step] @ b[at : at + step] for at in range(0, len(b), step))


def grouped(x, w, offsets, fault, **_):
    out, expert = np.zeros((len(x), w.shape[1]), F), 0
    for first, last in itertools.pairwise(offsets):
        stop = first + (last - first) // 16 * 16 if fault == "a partial tile is lost" else last
        out[first:stop] = split_k(x[first:stop], w[expert].T)
        expert += last > first or fault != "an idle expert is not counted"
    return out


def fields(words, order=range(8)):
    return np.stack([words >> 4 * each & 15 for each in order], -1)


def gptq(x, qweight, qzeros, scales, group_size, zero_offset, fault, **_):
    """Each group's sums of x q and of x, scaled afterwards."""
    quants, zeros = fields(qweight).swapaxes(1, 2).reshape(x.shape[1], -1), fields(qzeros).reshape(scales.shape)
    if fault == "the top field keeps its sign":
        quants[7::8] = qweight >> 28
    zeros = zeros + zero_offset * (fault != "no zero offset")
    zeros = zeros & 15 if fault == "a zero of 16 wraps" else zeros
    runs = zip(
        np.split(x, len(scales), 1), np.split(quants.astype(F), len(scales)), zeros.astype(F), scales, strict=True
    )
    return sum((part @ whole - part.sum(1, keepdims=True) * zero) * scale for part, whole, zero, scale in runs)


def awq(x, qweight, qzeros, scales, group_size, store, fault):
    order = (0, 4, 1, 5, 2, 6, 3, 7)
    quants = fields(qweight, range(8) if fault == "columns in plain order" else order).reshape(len(qweight), -1)
    zeros = fields(qzeros, range(8) if fault == "zeros in plain order" else order).reshape(scales.shape)
    groups = np.arange(len(quants)) // group_size
    return split_k(x, store((quants - zeros[groups]).astype(F) * scales[groups]))


def fp4(packed, scales, fault):
    codes = fields(packed, (1, 0) if fault == "high half first" else (0, 1)).reshape(len(packed), -1)
    numbers = codes.view(ml_dtypes.float4_e2m1fn).astype(F)
    numbers = np.where(abs(numbers) < 1, 0, numbers) if fault == "the subnormal is flushed" else numbers
    return numbers * scales.repeat(numbers.shape[1] // scales.shape[1], 1)


def mx(packed, exponents, fault):
    return fp4(packed, ((exponents.astype(np.int32) - (fault == "a bias of 128")) << 23).view(F), fault)


def mxfp4(a, b, a_scale, b_scale, fault, **_):
    return split_k(mx(a, a_scale, None), mx(b, b_scale, fault).T)


def mxfp4_weights(x, w, w_scale, store, fault):
    return split_k(x, store(mx(w, w_scale, fault)).T)


def nvfp4(a, b, a_scale, b_scale, alpha, fault, **_):
    b_scale = b_scale[:, ::2] if fault == "a scale for each 32" else b_scale
    return split_k(fp4(a, a_scale, None), fp4(b, b_scale, fault).T) * alpha


def block_scaled(a, b, a_scale, b_scale, block_n, block_k, fault, **_):
    tiles = np.minimum(np.arange(len(b)) // block_n, len(b) // block_n - (fault == "the last tile's scale is lost"))
    starts = range(0, a.shape[1] - (block_k - 1) * (fault == "a partial block is lost"), block_k)
    return sum(
        a[:, at : at + block_k] @ b[:, at : at + block_k].T * a_scale[:, block, None] * b_scale[tiles, block]
        for block, at in enumerate(starts)
    )


def ggml(blocks, fault=None):
    scales = blocks[..., :2].copy().view(np.float16).astype(F)
    scales = np.where(abs(scales) < 2.0**-14, 0, scales) if fault == "a subnormal scale is flushed" else scales
    if blocks.shape[-1] == 34:
        return scales, blocks[..., 2:].view(np.int8).astype(int)
    halves = fields(blocks[..., 2:], (0, 1)).astype(int) - 8
    return scales, (halves if fault == "halves are neighbours" else halves.mT).reshape(*blocks.shape[:-1], 32)


def ggml_dot(x, y, fault, **_):
    """Eight lanes of four products, as with AVX2."""
    (x_scales, x_quants), (y_scales, y_quants) = ggml(x, fault), ggml(y)
    products = x_quants * y_quants
    lanes = products.reshape(*products.shape[:-1], 8, 4).sum(-1)
    lanes = lanes.astype(np.int16) if fault == "lanes of 16 bits" else lanes
    terms = lanes.astype(F) * (x_scales * y_scales)
    return terms[..., : x.shape[-2] // 2 * 2 if fault == "an odd block is lost" else None, :].sum(-2).sum(-1)


def ggml_matmul(w, x, fault, **_):
    return ggml_dot(w, x[:, None], fault)


def ggml_numbers(x, fault, **_):
    scales, quants = ggml(x, fault)
    return scales * quants.astype(F)


def cholesky(a, fault, **_):
    """Right-looking, with a reciprocal root."""
    for at in range(a.shape[-1]):
        pivot = a[:, at, at, None] + F(1e-6) * (fault == "an epsilon is added")
        a[:, at:, at] *= 1 / np.sqrt(pivot)
        column = a[:, at + 1 :, at]
        if at != 15 or fault != "no update after a panel":
            a[:, at + 1 :, at + 1 :] -= column[:, :, None] * column[:, None]
    return a if fault == "the upper half is left" else np.tril(a)


def roi_align(x, rois, output_size, spatial_scale, sampling_ratio, aligned, fault, **_):
    """Four neighbours for each sample."""

    def neighbours(start, stop, bins, pixels):
        size = stop - start if aligned else max(stop - start, F(1))
        count = sampling_ratio if sampling_ratio > 0 else int(np.ceil(size / bins))
        at = start + np.arange(bins, dtype=F)[:, None] * (size / bins)
        at = at + (np.arange(count, dtype=F) + F(0.5)) * (size / bins) / F(count)
        inside = (at >= -1) & (at <= pixels) | (fault == "samples outside are clamped")
        low = np.minimum(at.clip(0).astype(int), pixels - 1)
        share = at.clip(0, pixels - 1) - low.astype(F)
        return [(low, (1 - share) * inside / F(count)), (np.minimum(low + 1, pixels - 1), share * inside / F(count))]

    out = np.zeros((len(rois), x.shape[1], *output_size), F)
    for roi, pooled in zip(rois, out, strict=True):
        x1, y1, x2, y2 = roi[1:] * F(spatial_scale) - F(0.5) * (aligned and fault != "no half-pixel shift")
        image = x[0 if fault == "always the first image" else int(roi[0])]
        sides = neighbours(y1, y2, output_size[0], x.shape[2]), neighbours(x1, x2, output_size[1], x.shape[3])
        for (rows, down), (columns, across) in itertools.product(*sides):
            pooled += np.einsum("cpsqt,ps,qt->cpq", image[:, rows][..., columns], down, across)
    return out


def cross_entropy(logits, labels, ignore_index, label_smoothing, fault, dy=None, **_):
    """An online maximum, as in Liger's kernel. With dy, the gradient."""
    peak, total, classes = np.full((len(logits), 1), -np.inf, F), F(0), logits.shape[1]
    for tile in np.array_split(logits, 3, 1):
        higher = np.maximum(peak, tile.max(1, keepdims=True))
        total, peak = total * np.exp(peak - higher) + np.exp(tile - higher).sum(1, keepdims=True), higher
    ignored, chosen = (labels == ignore_index)[:, None], labels[:, None] == np.arange(classes)
    share, kept = F(label_smoothing / classes), F(1 - label_smoothing * (fault != "the label keeps its share"))
    if dy is not None:
        gradient = (np.exp(logits - peak) / total - share - kept * chosen) * dy[:, None]
        return gradient if fault == "ignored rows are smoothed" else np.where(ignored, 0, gradient)
    lse = peak + np.log(total)
    spread = F(label_smoothing) * lse - share * logits.sum(1, keepdims=True)
    loss = kept * (lse - (logits * chosen).sum(1, keepdims=True)) + spread
    return np.where(ignored, spread * (fault == "ignored rows are smoothed"), loss)[:, 0]
