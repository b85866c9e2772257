"""The ops that take several calls of PyTorch, SciPy or ONNX's evaluator. They are compared in float64 only."""

import numpy as np
import scipy.special
import torch
import torch.nn.functional as F
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.ops.independent.adapters import gradient, in_any_format, nchw, padded
from tests.ops.independent.kernels import each, layer_norm, rms_norm


def onnx(kind, *tensors, **attrs):
    feeds = {f"input{at}": np.asarray(tensor) for at, tensor in enumerate(tensors)}
    return ReferenceEvaluator(helper.make_node(kind, list(feeds), ["out"], **attrs)).run(None, feeds)[0]


def from_output(forward, inverse):
    """For a gradient that takes the forward op's output."""
    return lambda y, dy: gradient(forward)(inverse(y), dy)


def stepped(kind, var, grad, state, step=None, **settings):
    """One step of a torch.optim optimizer from this state. Gives var, then the state."""
    settings = {name: value.item() if torch.is_tensor(value) else value for name, value in settings.items()}
    var.grad = grad
    optimizer = kind([var], **settings)
    optimizer.state[var] = state | {"step": torch.tensor(0.0 if step is None else step, dtype=torch.float64)}
    optimizer.step()
    return var, *(optimizer.state[var][name] for name in state)


def sgd(var, accum, lr, grad, momentum, first_step=False, **attrs):
    state = {"momentum_buffer": None if first_step else accum}
    return stepped(torch.optim.SGD, var, grad, state, lr=lr, momentum=momentum, **attrs)


def adamw(var, m, v, power1, power2, lr, beta1, beta2, epsilon, decay, grad):
    # PyTorch takes both powers from one step count. An endless count has none, and they go into lr and eps.
    root = (1 - power2).sqrt()
    rate = lr * root / (1 - power1)
    settings = {"lr": rate, "eps": epsilon * root, "weight_decay": decay * lr / rate}
    state = {"exp_avg": m, "exp_avg_sq": v}
    return stepped(torch.optim.AdamW, var, grad, state, 1e9, betas=(beta1.item(), beta2.item()), **settings)


def adam(var, m, v, power1, power2, lr, beta1, beta2, epsilon, grad, use_nesterov):
    return adamw(var, m, v, power1, power2, lr, beta1, beta2, epsilon / (1 - power2).sqrt(), 0, grad)


def adadelta(var, accum, update, lr, rho, epsilon, grad):
    return stepped(
        torch.optim.Adadelta, var, grad, {"square_avg": accum, "acc_delta": update}, lr=lr, rho=rho, eps=epsilon
    )


def avgpool2d(x, kernel, stride, pad, count_include_pad):
    means, inside = (
        F.avg_pool2d(padded(each, kernel, stride, pad), kernel, stride) for each in (x, torch.ones_like(x))
    )
    return means if count_include_pad else means / inside


def strided_slice(x, begin, end, strides):
    return onnx("Slice", x, begin, end, list(range(x.ndim)), strides)


def strided_slice_grad(x, dy, **attrs):
    places = strided_slice(torch.arange(x.numel()).reshape(x.shape), **attrs)
    return gradient(lambda x: x.flatten()[torch.tensor(places.copy())])(x, dy)


def rotary(x, cos, sin, interleaved):
    tables = (each.expand(len(x), -1, -1) for each in (cos, sin))
    return onnx("RotaryEmbedding", x, *tables, interleaved=int(interleaved))


def to_int8(x, scale, zero_point=0, axis=0):
    return onnx("QuantizeLinear", x, scale, np.full(scale.shape, zero_point, np.int8), axis=axis)


def to_float8(x):
    return x.clamp(-448, 448).to(torch.float8_e4m3fn).double()


def dynamic(top, convert):
    def quantise(x):
        scale = x.abs().amax(-1).clamp(min=2**-14) / top
        return convert(x, scale), scale

    return quantise


def fake_quant(x, min, max, num_bits):
    """PyTorch computes this in float32, so only its choice of level is taken."""
    levels = 2**num_bits - 1
    step = torch.as_tensor((max - min) / levels, dtype=torch.float64).expand(x.shape[-1])
    zero = (-min / step).round().int()
    snapped = torch.fake_quantize_per_channel_affine(x.float(), step.float(), zero, x.ndim - 1, 0, levels)
    return (snapped / step).round() * step


def focal(logits, labels, gamma):
    loss = F.cross_entropy(logits, labels, reduction="none")
    return (1 - logits.softmax(-1).gather(-1, labels[:, None])[:, 0]) ** gamma * loss


def force(net, in_deriv, nlist):
    """DeePMD's prod_force_se_a, which is linear in net."""
    pairs = torch.einsum("fija,fijad->fijd", net, in_deriv)
    return (-pairs.sum(2)).scatter_add(1, nlist.flatten(1)[..., None].expand(-1, -1, 3), pairs.flatten(1, 2))


def squared_distance(a, b):
    return (a - b).square().sum(-1)


COMPOSED = {
    "cbrt": lambda x: scipy.special.cbrt(x.numpy()),
    "div_no_nan": lambda x, y: (x / y).nan_to_num(0, 0, 0),
    "xdivy": lambda x, y: (x / y).masked_fill(x == 0, 0),
    "approximate_equal": lambda x, y, tolerance: torch.isclose(x, y, 0, tolerance),
    "axpby": lambda x, y, alpha, beta: torch.add(alpha * x, y, alpha=beta),
    "relu_squared": lambda x: x.relu().square(),
    "quick_gelu": lambda x: F.silu(1.702 * x) / 1.702,
    "softcap": lambda x, cap: (x / cap).tanh() * cap,
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "geglu": lambda gate, up: F.gelu(gate) * up,
    "silu_and_mul": lambda x: F.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
    "dropout": lambda x, keep, rate: torch.ops.aten.native_dropout_backward(x, keep, 1 / (1 - rate)),
    "asin_grad": gradient(torch.asin),
    "acos_grad": gradient(torch.acos),
    "atan_grad": gradient(torch.atan),
    "abs_grad": gradient(torch.abs),
    "asinh_grad": from_output(torch.asinh, torch.sinh),
    "acosh_grad": from_output(torch.acosh, torch.cosh),
    "sqrt_grad": from_output(torch.sqrt, torch.square),
    "rsqrt_grad": from_output(torch.rsqrt, lambda y: y**-2),
    "inv_grad": from_output(torch.reciprocal, torch.reciprocal),
    "swiglu_grad": gradient(lambda gate, up: F.silu(gate) * up),
    "maximum_grad": gradient(torch.maximum),
    "minimum_grad": gradient(torch.minimum),
    "xdivy_grad": gradient(torch.div),
    "xlogy_grad": gradient(torch.xlogy),
    "prod_force_se_a_grad": lambda dy, deriv, nlist: gradient(force, [0])(deriv[..., 0].clone(), deriv, nlist, dy),
    "apply_gradient_descent": lambda var, lr, grad: stepped(torch.optim.SGD, var, grad, {}, lr=lr),
    "apply_momentum": lambda *tensors, use_nesterov: sgd(*tensors, nesterov=use_nesterov),
    "sgd": sgd,
    "apply_adam": adam,
    "apply_adamw": adamw,
    "apply_adadelta": adadelta,
    "apply_adagrad": lambda var, accum, lr, grad, update_slots: stepped(
        torch.optim.Adagrad, var, grad, {"sum": accum}, lr=lr, eps=0
    ),
    "sum_square": lambda x, axis: onnx("ReduceSumSquare", x, [axis], keepdims=0),
    "mean_square": lambda x, axis: x.square().mean(axis),
    "equal_count": lambda x, y, axis: x.eq(y).count_nonzero(axis),
    "masked_softmax": lambda x, mask, axis, scale: torch.masked.softmax(x * scale, axis, mask=mask).nan_to_num(),
    "l2normalize": lambda x, axis, epsilon: F.normalize(x, dim=axis, eps=epsilon**0.5),
    "fused_add_rms_norm": lambda x, residual, gamma, epsilon: (rms_norm(x + residual, gamma, epsilon), x + residual),
    "fused_add_layer_norm": lambda x, residual, *rest, epsilon: (
        layer_norm(x + residual, *rest, epsilon),
        x + residual,
    ),
    "avgpool2d": in_any_format(avgpool2d),
    "dot": torch.linalg.vecdot,
    "cosine_similarity": lambda x, y, epsilon: F.cosine_similarity(x, y, -1, epsilon),
    "rotary_embedding": rotary,
    "l1_loss_grad": gradient(each(F.l1_loss), [0]),
    "kldiv_loss_grad": gradient(each(F.kl_div), [0]),
    "mse_loss": lambda x, target: torch.stack([F.mse_loss(*pair) for pair in zip(x, target, strict=True)]),
    "l2loss": lambda x: torch.linalg.vector_norm(x, dim=-1) ** 2 / 2,
    "focal_loss": focal,
    "softmax_cross_entropy_with_logits": each(F.cross_entropy),
    "triplet_loss": each(F.triplet_margin_with_distance_loss, distance_function=squared_distance),
    "quantize_int8": to_int8,
    "quantize_int8_per_channel": to_int8,
    "quantize_float8": lambda x, scale: to_float8(x / scale),
    "dynamic_quantize_int8": dynamic(127, to_int8),
    "dynamic_quantize_float8": dynamic(448, lambda x, scale: to_float8(x / scale[:, None])),
    "dequantize": lambda x, scale, zero_point: (x - zero_point) * scale,
    "dequantize_per_channel": lambda x, scale, axis: (x.movedim(axis, -1) * scale).movedim(-1, axis),
    "scaled_matmul": lambda a, b, a_scale, b_scale: (a * a_scale[:, None]) @ (b * b_scale),
    "weight_only_matmul": lambda x, w, scale: F.linear(x, w.double()) * scale,
    "fake_quant_with_min_max_args": fake_quant,
    "fake_quant_with_min_max_vars_per_channel": fake_quant,
    "one_hot": lambda x, depth, on_value, off_value: onnx("OneHot", x, depth, [off_value, on_value]),
    "invert_permutation": lambda x: x.scatter(-1, x, torch.arange(x.shape[-1]).expand_as(x)),
    "strided_slice": strided_slice,
    "strided_slice_grad": strided_slice_grad,
    "five2four": lambda x, channels, data_format: nchw(x, "NC1HWC0")[:, :channels].movedim(1, data_format.index("C")),
}
