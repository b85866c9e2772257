"""From the catalogue's conventions to PyTorch's."""

import torch
import torch.nn.functional as F


def gradient(forward, wanted=None):
    """By autograd. The last tensor is dy; `wanted` are the positions of the inputs to differentiate for."""

    def backward(*tensors, **attrs):
        *inputs, dy = tensors
        chosen = [inputs[at].requires_grad_() for at in wanted or range(len(inputs))]
        return torch.autograd.grad(forward(*inputs, **attrs), chosen, dy)

    return backward


def nchw(x, data_format):
    if data_format == "NC1HWC0":
        return x.movedim(4, 2).flatten(1, 2)
    return x.movedim(3, 1) if data_format == "NHWC" else x


def like(y, x, data_format):
    if data_format == "NC1HWC0":
        return y.unflatten(1, (-1, x.shape[4])).movedim(2, 4)
    return y.movedim(1, 3) if data_format == "NHWC" else y


def in_any_format(function):
    """Images go to NCHW and back. The other tensors hold one value for each channel."""

    def converted(x, *others, data_format, **attrs):
        def is_image(each):
            return each.ndim > 1 and (each.ndim < 5 or each.shape[0] * each.shape[2] * each.shape[3] > 1)

        others = [nchw(each, data_format) if is_image(each) else each.flatten() for each in others]
        results = function(nchw(x, data_format), *others, **attrs)
        results = results if isinstance(results, tuple) else (results,)
        vector = (1, -1, 1, 1, x.shape[-1]) if data_format == "NC1HWC0" else (-1,)
        back = tuple(like(each, x, data_format) if each.ndim == 4 else each.reshape(vector) for each in results)
        return back if len(back) > 1 else back[0]

    return converted


def padded(x, kernel, stride, pad, value=0.0):
    if pad == "SAME":
        totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(x.shape[2:], kernel, stride, strict=True)]
        pad = [side for total in totals for side in (total // 2, total - total // 2)]
    return x if pad == "VALID" else F.pad(x, (*pad[2:], *pad[:2]), value=value)
