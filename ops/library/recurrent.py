"""Recurrences along a sequence, laid out as in Mamba and in Flash Linear Attention, and the LSTM cell.

A kernel may step through the sequence, scan it in a tree, or take it in chunks of up to 256 steps.
"""

from typing import Any

import numpy as np

from ops.axes import axes, filled
from ops.blocks import cuts
from ops.bounds import root
from ops.bounds.composed import logistic
from ops.bounds.direct import at_worst, drifting, true_values
from ops.bounds.recurrence import recurrence
from ops.declare import Output, op, sample, typed
from ops.domains import Drawing, Input, Structure, finite, positive, within
from ops.dtypes import Array, Tensor, widened
from ops.library.activations import softplus
from ops.library.attention import Scale, scale_of
from ops.stitching import step_for

_LONGEST_CHUNK = 256
_ROUNDINGS_OF_A_RUNNING_SUM = 4
_ROUNDINGS_OF_A_CORRECTION = 4
_NORM_EPSILON = 1e-6
_LARGEST_DRAWN = 8


def _chunk_roundings(gates: Tensor, axis: int) -> Array:
    """A chunked kernel takes each decay from two running sums of the gates, so it errs by roundings of those sums."""
    sums: Array = np.moveaxis(np.cumsum(np.abs(true_values(gates)), axis), axis, 0)
    sums[_LONGEST_CHUNK:] -= sums[:-_LONGEST_CHUNK].copy()
    return np.moveaxis(_ROUNDINGS_OF_A_RUNNING_SUM * sums, 0, axis)


@op(
    [*finite("x"), within("g", high=0, finite=True)],
    layout=axes(check=filled("T"), x="b T d", g="b T d", out="b T d"),
    example=sample([2, 33, 9]),
    also=["hgrn"],
)
def gated_scan(x: Tensor, g: Tensor) -> Tensor:
    """out[t] = exp(g[t]) out[t - 1] + x[t], from 0, for x and g [batch, T, D]."""
    decays, x = np.exp(drifting(g, _chunk_roundings(g, 1))).swapaxes(0, 1), x.swapaxes(0, 1)
    return (np.concatenate([x[:1], recurrence(decays[1:], x[1:], x[0])]) if len(x) > 1 else x).swapaxes(0, 1)


def _selective(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
    state, outs, rates = np.zeros_like(u, shape=(len(u), *a.shape)), [], np.abs(true_values(a))
    # Each becomes [L, batch, dim or N, 1].
    deltas, driven, roundings, b, c = (
        each.transpose(2, 0, 1)[..., None] for each in (delta, delta * u, _chunk_roundings(delta, 2), b, c)
    )
    # The last step is by itself, since only its state may be stored in a narrower dtype and then read again.
    for now in [*cuts(len(deltas) - 1, step_for(state.size)), slice(-1, None)]:
        decays = np.exp(drifting(deltas[now] * a, roundings[now] * rates))
        states = recurrence(decays, driven[now] * b[now].mT, state)
        outs.append((states @ c[now])[..., 0])
        state = states[-1]
    return np.concatenate(outs).transpose(1, 2, 0) + u * skip[:, None], state


_SSM = [within("A", high=0, finite=True, dtype="float32"), *finite("B", "C"), Input("D", finite=True, dtype="float32")]
_SSM_LAYOUT: dict[str, Any] = {
    "check": filled("L", "_n"),
    **dict.fromkeys(["u", "delta", "out"], "b d L"),
    "A": "d _n",
    **dict.fromkeys(["B", "C"], "b _n L"),
    "D": "d",
}
_SSM_SAMPLE = sample({"u": [2, 9, 19], "A": [9, 4]})


@op(
    [*finite("u"), positive("delta", finite=True), *_SSM],
    layout=axes(**_SSM_LAYOUT, _state="b d _n"),
    example=_SSM_SAMPLE,
)
def selective_scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, skip: Tensor) -> Tensor:
    """h = exp(delta[t] A) h + delta[t] u[t] B[t], from 0, and out[t] = sum(h C[t]) + D u[t]. u and delta are
    [batch, dim, L], A is [dim, N], and B and C are [batch, N, L]."""
    return _selective(u, delta, a, b, c, skip)[0]


@op(
    [*finite("u", "delta"), *_SSM, *finite("z"), Input("delta_bias", finite=True, dtype="float32")],
    ["out", typed("float32", "last_state")],
    layout=axes(**_SSM_LAYOUT, z="b d L", delta_bias="d", last_state="b d _n"),
    example=_SSM_SAMPLE,
    also=["selective_scan_fn"],
)
def gated_selective_scan(
    u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, skip: Tensor, z: Tensor, delta_bias: Tensor
) -> tuple[Tensor, Tensor]:
    """selective_scan as Mamba's block calls it: with softplus(delta + delta_bias) for delta, and out times silu(z)."""
    out, state = _selective(u, softplus.reference(delta + delta_bias[:, None]), a, b, c, skip)
    return out * (z * logistic(z)), state


def _moderate(tensor: Array, _: Drawing) -> None:
    """Chunked kernels round the state to the main dtype for their products, and float16 has to hold it."""
    tensor[...] = np.clip(widened(tensor), -_LARGEST_DRAWN, _LARGEST_DRAWN)


def _activation(name: str, dtype: str | None = None) -> Input:
    structure = Structure("finite", _moderate, lambda tensor, *_: np.isfinite(tensor).all())
    return Input(name, finite=True, structure=structure, dtype=dtype)


def _chunked_results(outs: list[Tensor], state: Tensor) -> tuple[Tensor, ...]:
    """A chunk's operands are decayed before they are rounded, so each of its steps may underflow in float16."""
    underflows = min(len(outs), _LONGEST_CHUNK) * _LARGEST_DRAWN
    return tuple(at_worst(each, underflows=underflows) for each in (np.stack(outs, 1), state))


_INITIAL_STATE = _activation("initial_state", "float32")
_WITH_STATE: list[str | Output] = ["out", typed("float32", "final_state")]
_LINEAR_ATTENTION: dict[str, Any] = {
    "check": filled("T", "_k"),
    **dict.fromkeys(["q", "k"], "b T h _k"),
    **dict.fromkeys(["v", "out"], "b T h _v"),
    **dict.fromkeys(["initial_state", "final_state"], "b h _k _v"),
}
_LINEAR_SAMPLE = sample({"q": [1, 19, 2, 8], "v": [1, 19, 2, 12]})


@op(
    [*map(_activation, "qkv"), within("g", high=0, finite=True), _INITIAL_STATE],
    _WITH_STATE,
    layout=axes(**_LINEAR_ATTENTION, g="b T h _k"),
    example=_LINEAR_SAMPLE,
    also=["gla"],
)
def gated_linear_attention(q: Tensor, k: Tensor, v: Tensor, g: Tensor, state: Tensor, *, scale: Scale = None) -> Any:
    """S = exp(g[t]) S + k[t]^T v[t], and out[t] = scale q[t] S. q, k and g are [batch, T, heads, K], v is
    [batch, T, heads, V], and S is [batch, heads, K, V], with a gate for each of its rows."""
    roundings, outs = _chunk_roundings(g, 1), []
    # Within a chunk q and k are each scaled by a running decay, so even a key's own step errs.
    q, k = q * scale_of(q, scale), drifting(k, roundings * np.abs(true_values(k)))
    decays = np.exp(drifting(g, roundings))
    for step in range(q.shape[1]):
        state = decays[:, step, :, :, None] * state + k[:, step, :, :, None] @ v[:, step, :, None]
        outs.append((q[:, step, :, None] @ state)[:, :, 0])
    return _chunked_results(outs, state)


def _unit(rows: Tensor) -> Tensor:
    return rows / root(np.square(rows).sum(-1, keepdims=True) + _NORM_EPSILON)


def _normalise(keys: Array, drawing: Drawing) -> None:
    """Longer keys make the recurrence diverge."""
    if not drawing.attrs["use_qk_l2norm_in_kernel"]:
        keys[...] = _unit(widened(keys))


def _are_keys(keys: Array, _: object, attrs: Any) -> object:
    squares = np.square(widened(keys)).sum(-1)
    return (squares < (np.inf if attrs["use_qk_l2norm_in_kernel"] else 2)).all()


@op(
    [
        _activation("q"),
        Input("k", finite=True, structure=Structure("unit rows, unless the kernel makes them", _normalise, _are_keys)),
        _activation("v"),
        within("g", high=0, finite=True, dtype="float32"),
        within("beta", 0, 1, finite=True),
        _INITIAL_STATE,
    ],
    _WITH_STATE,
    layout=axes(**_LINEAR_ATTENTION, g="b T h", beta="b T h"),
    example=_LINEAR_SAMPLE,
    also=["gated_deltanet"],
)
def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    state: Tensor,
    *,
    scale: Scale = None,
    use_qk_l2norm_in_kernel: bool = False,
) -> Any:
    """S = exp(g[t]) S, then S = S + k[t]^T beta[t] (v[t] - k[t] S), and out[t] = scale q[t] S. g and beta are
    [batch, T, heads]. With use_qk_l2norm_in_kernel, each row of q and k is first divided by sqrt(sum(x^2) + 1e-6)."""
    q, k = (_unit(q), _unit(k)) if use_qk_l2norm_in_kernel else (q, k)
    q, decays, outs = q * scale_of(q, scale), np.exp(drifting(g, _chunk_roundings(g, 1))), []
    # A chunked kernel adds each correction up from the chunk's earlier values and its first state. Where keys are
    # alike, those terms cancel. This is the most that their sizes come to.
    sizes = np.linalg.norm(true_values(state), axis=2, keepdims=True)
    for step in range(q.shape[1]):
        key, value = k[:, step, :, None], v[:, step, :, None]
        rate, decay = beta[:, step, :, None, None], decays[:, step, :, None, None]
        state, sizes = decay * state, true_values(decay) * sizes + np.abs(true_values(rate) * true_values(value))
        correction = at_worst(rate * (value - key @ state), _ROUNDINGS_OF_A_CORRECTION * true_values(rate) * sizes)
        state = state + key.mT @ correction
        outs.append((q[:, step, :, None] @ state)[:, :, 0])
    return _chunked_results(outs, state)


@op(
    finite("x", "h", "c", "w_ih", "w_hh", "b_ih", "b_hh"),
    ["h_out", "c_out"],
    layout=axes(
        x="b I",
        h="b H",
        c="b _h",
        w_ih="_g I",
        w_hh="_g H",
        b_ih="_g",
        b_hh="_g",
        h_out="b _h",
        c_out="b _h",
        _gates="b _g",
        _h=lambda known: known.H,
        _g=lambda known: 4 * known.H,
    ),
    example=sample({"x": [9, 7], "h": [9, 11]}),
    also=["lstmcell"],
)
def lstm_cell(x: Tensor, h: Tensor, c: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor) -> Any:
    """x w_ih^T + b_ih + h w_hh^T + b_hh holds the gates i, f, g and o, in PyTorch's order. Then
    c_out = sigmoid(f) c + sigmoid(i) tanh(g), and h_out = sigmoid(o) tanh(c_out)."""
    i, f, g, o = np.split((x @ w_ih.T + b_ih) + (h @ w_hh.T + b_hh), 4, -1)
    c = logistic(f) * c + logistic(i) * np.tanh(g)
    return logistic(o) * np.tanh(c), c
