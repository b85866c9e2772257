"""Rotary embedding by each token's position. Tensors are [tokens, heads, D].

Only the first rotary_dim elements of a head turn, and the others are copied. With is_neox, element i pairs with
i + rotary_dim / 2; otherwise with its neighbour, as in GPT-J. A pair (a, b) becomes (a cos - b sin, a sin + b cos).
"""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ops.attrs import Count
from ops.axes import axes, require
from ops.bounds.direct import known, true_values
from ops.declare import op, sample
from ops.domains import indices, within
from ops.dtypes import Tensor
from ops.library.attention import turned

Base = Annotated[float, Field(ge=1, allow_inf_nan=False, description="a number, 1 or more")]
RotaryDim = Annotated[Count | None, Field(description="an even integer, or null for D")]

_TRIGONOMETRY_ROUNDINGS = 8


def _partly_turned(x: Tensor, cos: Tensor, sin: Tensor, is_neox: bool) -> Tensor:
    width = 2 * cos.shape[-1]
    return np.concatenate([turned(x[..., :width], cos[:, None], sin[:, None], not is_neox), x[..., width:]], -1)


def _check_width(width: int, depth: int, field: str) -> None:
    require(0 < width <= depth and width % 2 == 0, field, f"expected an even rotary_dim from 2 to {depth}, got {width}")


@op(
    [indices("positions", ("cos_sin_cache", 0)), "query", "key", within("cos_sin_cache", -1, 1, finite=True)],
    ["query_out", "key_out"],
    layout=axes(
        check=lambda known: _check_width(known._r, known._d, "shapes.cos_sin_cache"),
        query="t _h _d",
        key="t _g _d",
        cos_sin_cache="_p _r",
        positions="t",
        query_out="t _h _d",
        key_out="t _g _d",
    ),
    example=sample({"query": [13, 4, 16], "key": [13, 2, 16], "cos_sin_cache": [50, 12]}),
    also=["apply_rope_with_cos_sin_cache"],
)
def rope_with_cache(positions: Tensor, query: Tensor, key: Tensor, cache: Tensor, *, is_neox: bool = True) -> Any:
    """Turns query and key by row positions[t] of cos_sin_cache [positions, rotary_dim], which holds the cosines and
    then the sines. This is vLLM's rotary_embedding."""
    cos, sin = np.split(cache[positions], 2, -1)
    return _partly_turned(query, cos, sin, is_neox), _partly_turned(key, cos, sin, is_neox)


@op(
    ["x", indices("positions", "max_position")],
    layout=axes(
        check=lambda known: _check_width(known.rotary_dim or known._d, known._d, "attrs.rotary_dim"),
        x="t h _d",
        positions="t",
        out="t h _d",
    ),
    example=sample([13, 4, 16], rotary_dim=12),
    also=["apply_rope_pos_ids"],
)
def rope_from_positions(
    x: Tensor,
    positions: Tensor,
    *,
    theta: Base = 10_000.0,
    rotary_dim: RotaryDim = None,
    is_neox: bool = True,
    max_position: Count = 8192,
) -> Tensor:
    """Turns pair i by the angle position x theta^(-2 i / rotary_dim). The angle needs float32, whatever the dtype."""
    pairs = np.arange((rotary_dim or x.shape[-1]) // 2)
    exponents = pairs / len(pairs) * math.log(theta)
    angles = true_values(positions)[:, None] * np.exp(-exponents)
    # A frequency is an exponential, whose argument rounds, or else the last one times a constant, as in ggml.
    roundings = _TRIGONOMETRY_ROUNDINGS + angles * (_TRIGONOMETRY_ROUNDINGS + 3 * np.maximum(exponents, pairs))
    # The factor of 1 stands for rounding them to the dtype, as a table does.
    cos, sin = (known(wave(angles), x, roundings=roundings) * 1.0 for wave in (np.cos, np.sin))
    return _partly_turned(x, cos, sin, is_neox)
