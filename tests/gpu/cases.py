"""Requests for the kernels in `kernels/`, which are model-labelled. Each has a fault that the define FAULT turns on."""

from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).with_name("kernels")
_MATRICES = ["a", "b", "out", "int32:a.shape[0]", "int32:b.shape[1]", "int32:a.shape[1]"]
_STRIDES = [f"int32:{name}.strides[{axis}]" for name in "ab" for axis in (0, 1)]
_TILES = ["cdiv(a.shape[0], TILE)", "cdiv(b.shape[1], TILE)"]
_ROWS = ["x.shape[0]"]
_HEIGHT, _WIDTH, _SIZE = "int32:x.shape[0]", "int32:x.shape[1]", "int32:x.size"
_ALONG_ROWS = ["x", "out", _WIDTH]
_ATTENTION = ["q", "k", "v", "out", "int32:q.shape[2]", "int32:k.shape[2]"]
_LOCKED_SUM = {
    "reference": {
        "source": "import numpy as np\ndef reference(x, total, lock):\n"
        "    return {'sum': np.concatenate([total[None], x]).sum(0), 'free': lock}"
    },
    "shapes": {"x": [12, 100], "total": [100], "lock": [1]},
    "dtypes": {"lock": "int32", "free": "int32"},
    "domains": {"lock": {"below": 1}},
}

RACE, OUTSIDE, UNDEFINED, CRASH = {"data_race"}, {"out_of_bounds"}, {"undefined_behavior"}, {"crash"}
VALUES = {"mismatch", "special_values", "unwritten_output"}


class Sample(NamedTuple):
    spec: dict
    dtype: str
    found_as: set[str]
    """What the virtual GPU may call its fault. A read that comes too early is a race, and finds nothing written."""
    kernel: dict
    fault: float = 1


def _op(name, shape, **attrs):
    return {"op": name, "shapes" if isinstance(shape, dict) else "shape": shape, "attrs": attrs}


def _product(m, k, n, op="matmul"):
    return _op(op, {"a": [m, k], "b": [k, n]})


def _across(size):
    return [f"cdiv(b.shape[1], {size})", f"cdiv(a.shape[0], {size})"]


def _cuda(args, grid, block, typed_as=None, **fields):
    defines = {"T": f"={typed_as}.ctype"} if typed_as else {}
    return {"language": "cuda", "args": args, "grid": grid, "block": block, "defines": defines, **fields}


def _triton(args, grid, **defines):
    return {"language": "triton", "args": args, "grid": grid, "defines": defines}


SAMPLES = {
    "wmma_matmul.cu": Sample(_product(130, 200, 70), "float16", VALUES, _cuda(_MATRICES, _across(16), [32], "a")),
    "tiled_sgemm.cu": Sample(_product(50, 70, 40), "float32", RACE, _cuda(_MATRICES, _across(32), [16, 16])),
    "pipelined_mma.cu": Sample(
        _product(64, 128, 96), "float16", RACE | UNDEFINED, _cuda(_MATRICES, _across(32), [128])
    ),
    "dp4a_matmul.cu": Sample(_product(33, 64, 37), "int8", VALUES, _cuda(_MATRICES, _across(16), [16, 16])),
    "online_attention.cu": Sample(
        _op("attention", {"q": [1, 2, 13, 32], "k": [1, 2, 70, 32]}),
        "float16",
        VALUES,
        _cuda(_ATTENTION, ["cdiv(q.shape[2], 4)", "q.shape[0] * q.shape[1]"], [32, 4], "q"),
    ),
    "shuffle_softmax.cu": Sample(_op("softmax", [37, 1000]), "float32", VALUES, _cuda(_ALONG_ROWS, _ROWS, [32], "x")),
    "cub_rms_norm.cu": Sample(
        _op("rms_norm", [37, 1000]),
        "float16",
        VALUES,
        _cuda(["x", "gamma", "out", _WIDTH, "float32:epsilon"], _ROWS, [128], "x"),
    ),
    "grouped_layer_norm.cu": Sample(
        _op("layer_norm", [13, 200]),
        "float32",
        VALUES,
        _cuda(["x", "gamma", "beta", "out", _HEIGHT, _WIDTH, "float32:epsilon"], ["cdiv(x.shape[0], 4)"], [64], "x"),
    ),
    "cooperative_sum.cu": Sample(
        _op("reduce_sum", [37, 1000]), "float32", VALUES, _cuda(["x", "out", _HEIGHT, _WIDTH], [16], [128])
    ),
    "last_block_sum.cu": Sample(_op("reduce_sum", [1, 3000]), "float32", RACE, _cuda(_ALONG_ROWS, [16], [32])),
    "spin_lock_sum.cu": Sample(_op("reduce_sum", [1, 3000]), "int32", RACE, _cuda(_ALONG_ROWS, [12], [32])),
    "tree_max.cu": Sample(_op("reduce_max", [9, 300]), "int32", RACE | UNDEFINED, _cuda(_ALONG_ROWS, _ROWS, [128])),
    "warp_argmax.cu": Sample(_op("argmax", [33, 300]), "int32", VALUES, _cuda(_ALONG_ROWS, _ROWS, [32])),
    "block_dot.cu": Sample(
        _op("dot", [9, 300]), "float64", OUTSIDE, _cuda(["x", "y", "out", _WIDTH], _ROWS, [128], shared_bytes=32)
    ),
    "shuffle_scan.cu": Sample(_op("cumsum", [5, 700]), "float32", RACE, _cuda(_ALONG_ROWS, _ROWS, [256])),
    "chained_scan.cu": Sample(
        _op("cumsum", [1, 1500]), "int32", RACE, _cuda(_ALONG_ROWS, ["cdiv(x.size, 128)"], [128])
    ),
    "cub_scan.cu": Sample(_op("cumsum", [5, 500]), "int32", RACE, _cuda(_ALONG_ROWS, _ROWS, [128])),
    "cub_radix_sort.cu": Sample(_op("sort", [3, 256]), "int32", VALUES, _cuda(["x", "values", "indices"], _ROWS, [64])),
    "bitonic_sort.cu": Sample(_op("sort", [5, 128]), "int32", RACE, _cuda(["x", "values", "indices"], _ROWS, [128])),
    "shared_histogram.cu": Sample(
        _op("bincount", [999], bins=37),
        "int32",
        UNDEFINED,
        _cuda(["x", "out", _SIZE, "int32:bins"], [1], [128], shared_bytes="4 * bins"),
    ),
    "vector_bias_add.cu": Sample(
        _op("bias_add", [9, 301]), "float32", CRASH, _cuda(["x", "bias", "out", _WIDTH], _ROWS, [64])
    ),
    "padded_transpose.cu": Sample(
        _op("transpose", [70, 45]),
        "bfloat16",
        OUTSIDE,
        _cuda(["x", "out", _HEIGHT, _WIDTH], ["cdiv(x.shape[1], 32)", "cdiv(x.shape[0], 32)"], [32, 8], "x"),
    ),
    "half2_mul_add.cu": Sample(
        _op("mul_add", [33, 65]), "float16", OUTSIDE, _cuda(["x", "y", "z", "out", _SIZE], [3], [128])
    ),
    "halo_conv1d.cu": Sample(
        _op("causal_conv1d", {"x": [2, 3, 150], "w": [3, 4]}),
        "float32",
        UNDEFINED,
        _cuda(["x", "w", "out", _WIDTH, "int32:x.shape[2]"], ["cdiv(x.shape[2], 64)", "x.shape[0] * x.shape[1]"], [64]),
    ),
    "quantize_float8.cu": Sample(
        _op("quantize_float8", [33, 65]), "float32", VALUES, _cuda(["x", "scale", "out", _SIZE], None, [256])
    ),
    "tiled_matmul.py": Sample(_product(130, 200, 70), "float16", VALUES, _triton(_MATRICES, _TILES, TILE=64, STEP=32)),
    "grouped_matmul.py": Sample(
        _product(80, 144, 96), "bfloat16", OUTSIDE, _triton([*_MATRICES, *_STRIDES], [" * ".join(_TILES)], TILE=32)
    ),
    "int8_matmul.py": Sample(_product(50, 80, 48), "int8", VALUES, _triton(_MATRICES, _TILES, TILE=32)),
    "scaled_matmul.py": Sample(
        _product(130, 200, 70, "scaled_matmul"),
        "float8_e5m2",
        VALUES,
        _triton(["a", "b", "a_scale", "b_scale", *_MATRICES[2:]], _TILES, TILE=64),
    ),
    "flash_attention.py": Sample(
        _op("attention", {"q": [1, 2, 100, 64], "k": [1, 2, 300, 64]}),
        "float16",
        VALUES,
        _triton(_ATTENTION, ["cdiv(q.shape[2], TILE)", "q.shape[0] * q.shape[1]"], D="=q.shape[3]", TILE=64),
        fault=0.01,
    ),
    "causal_attention.py": Sample(
        _op("causal_attention", {"q": [1, 2, 70, 32], "k": [1, 2, 70, 32]}),
        "bfloat16",
        VALUES,
        _triton(_ATTENTION[:-1], ["cdiv(q.shape[2], TILE)", "q.shape[0] * q.shape[1]"], D="=q.shape[3]", TILE=32),
    ),
    "row_layer_norm.py": Sample(
        _op("layer_norm", [37, 1000]),
        "float32",
        VALUES,
        _triton(["x", "gamma", "beta", "out", _WIDTH, "float32:epsilon"], _ROWS, BLOCK=1024),
    ),
    "fused_softmax.py": Sample(
        _op("softmax", [13, 496]), "float16", VALUES, _triton(["x", "out", _HEIGHT, _WIDTH], [4], BLOCK=512)
    ),
    "online_cross_entropy.py": Sample(
        _op("cross_entropy", [13, 700]),
        "float32",
        VALUES,
        _triton(["logits", "labels", "out", "int32:logits.shape[1]"], ["logits.shape[0]"], BLOCK=256),
    ),
    "chunked_cumsum.py": Sample(_op("cumsum", [5, 700]), "float32", VALUES, _triton(_ALONG_ROWS, _ROWS, BLOCK=256)),
    "scan_cummax.py": Sample(_op("cummax", [9, 200]), "float32", VALUES, _triton(_ALONG_ROWS, _ROWS, BLOCK=256)),
    "row_argmax.py": Sample(_op("argmax", [33, 200]), "int32", VALUES, _triton(_ALONG_ROWS, _ROWS, BLOCK=256)),
    "block_histogram.py": Sample(
        _op("bincount", [999], bins=37),
        "int32",
        VALUES,
        _triton(["x", "out", _SIZE, "int32:bins"], [1], BLOCK=256, BINS=64),
    ),
    "atomic_scatter_add.py": Sample(
        _op("scatter_add", {"x": [19, 33], "indices": [27]}),
        "float32",
        RACE,
        _triton(["out", "indices", "updates", _WIDTH], ["indices.size"], BLOCK=64) | {"inplace": {"out": "x"}},
    ),
    "locked_column_sum.py": Sample(
        _LOCKED_SUM,
        "float32",
        RACE,
        _triton(["x", "total", "lock", _WIDTH], _ROWS, BLOCK=128) | {"inplace": {"sum": "total", "free": "lock"}},
    ),
    "rotary.py": Sample(
        _op("rotary_embedding", [2, 3, 13, 64]),
        "bfloat16",
        OUTSIDE,
        _triton(["x", "cos", "sin", "out", "int32:x.shape[2]"], ["x.size // 64"], HALF=32),
    ),
    "libdevice_gelu.py": Sample(
        _op("gelu", [33, 65]), "float32", VALUES, _triton(["x", "out", _SIZE], ["cdiv(x.size, BLOCK)"], BLOCK=512)
    ),
    "tile_transpose.py": Sample(
        _op("transpose", [70, 45]),
        "float32",
        OUTSIDE,
        _triton(["x", "out", _HEIGHT, _WIDTH], ["cdiv(x.shape[0], TILE)", "cdiv(x.shape[1], TILE)"], TILE=32),
    ),
    "hinted_embedding.py": Sample(
        _op("embedding", {"table": [50, 601], "ids": [11]}),
        "float32",
        CRASH,
        _triton(["table", "ids", "out", "int32:table.shape[1]"], ["ids.size", 2], BLOCK=512),
    ),
}

OTHER_DTYPES = [
    (name, "bfloat16")
    for name in ("wmma_matmul.cu", "shuffle_softmax.cu", "tiled_matmul.py", "flash_attention.py", "row_layer_norm.py")
]


def request(name, dtype=None, *, fault=0, options=(), **fields):
    sample = SAMPLES[name]
    kernel = sample.kernel | {
        "source": (_FOLDER / name).read_text(),
        "defines": sample.kernel["defines"] | {"FAULT": fault},
        "options": list(options),
    }
    return sample.spec | {"dtype": dtype or sample.dtype, "kernel": kernel} | fields
