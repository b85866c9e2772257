"""JAX's own functions, compiled by XLA, as functions of a case's inputs."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax, nn

from tests.judging.verdicts import stored

jax.config.update("jax_default_matmul_precision", "highest")

_IN_LAX = """abs neg square reciprocal sqrt rsqrt exp exp2 expm1 log log1p sin cos tan asin acos atan sinh cosh tanh
asinh acosh atanh erf erfc floor ceil"""
_IN_NUMPY = "add log2 log10 hypot logaddexp maximum minimum copysign matmul outer"
_IN_NN = "relu relu6 sigmoid silu softplus selu mish"


def _attention(q, k, v, scale, causal=False):
    heads_inside = (each.swapaxes(1, 2) for each in (q, k, v))
    return nn.dot_product_attention(*heads_inside, scale=scale, is_causal=causal).swapaxes(1, 2)


def _gradient(forward):
    return lambda *tensors, **attrs: jax.vjp(partial(forward, **attrs), *tensors[:-1])[1](tensors[-1])


def _rms_norm(x, gamma, epsilon):
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + epsilon)).astype(x.dtype) * gamma


def _layer_norm(x, gamma, beta, epsilon):
    wide = x.astype(jnp.float32)
    normed = (wide - wide.mean(-1, keepdims=True)) * lax.rsqrt(wide.var(-1, keepdims=True) + epsilon)
    return normed.astype(x.dtype) * gamma + beta


KERNELS = {
    **{name: getattr(lax, name) for name in _IN_LAX.split()},
    **{name: getattr(jnp, name) for name in _IN_NUMPY.split()},
    **{name: getattr(nn, name) for name in _IN_NN.split()},
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "div": jnp.divide,
    "pow": jnp.power,
    "atan2": jnp.arctan2,
    "erfinv": lax.erf_inv,
    "gelu": partial(nn.gelu, approximate=False),
    "gelu_tanh": nn.gelu,
    "hardswish": nn.hard_swish,
    "hardsigmoid": nn.hard_sigmoid,
    "logsigmoid": nn.log_sigmoid,
    "softsign": nn.soft_sign,
    "softmax": nn.softmax,
    "log_softmax": nn.log_softmax,
    "reduce_logsumexp": nn.logsumexp,
    "reduce_sum": jnp.sum,
    "reduce_mean": jnp.mean,
    "reduce_max": jnp.max,
    "batch_matmul": jnp.matmul,
    "dense": lambda x, w, bias: x @ w.T + bias,
    "swiglu": lambda gate, up: nn.silu(gate) * up,
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "attention": _attention,
    "causal_attention": partial(_attention, causal=True),
    "gelu_tanh_grad": _gradient(nn.gelu),
    "matmul_grad": _gradient(jnp.matmul),
}


def kernel(case):
    if "attention" in case.op.name and case.dtype.name == "float16":  # XLA has none for the processor
        return None
    function = jax.jit(partial(KERNELS[case.op.name], **case.attrs))

    def launch(inputs):
        results = function(*inputs.values())
        return stored(case, dict(zip(case.outputs, results if isinstance(results, tuple) else [results], strict=True)))

    return launch
