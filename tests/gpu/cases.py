"""Requests for the kernels in `kernels/`. Each has a fault that the define FAULT turns on."""

from pathlib import Path

_FOLDER = Path(__file__).with_name("kernels")
_SIZES = ["int32:a.shape[0]", "int32:b.shape[1]", "int32:a.shape[1]"]
_PRODUCT = {"a": [130, 200], "b": [200, 70]}
_TILES = ["cdiv(a.shape[0], TILE)", "cdiv(b.shape[1], TILE)"]
_ROWS = {"grid": ["x.shape[0]"]}
_WIDTH = "int32:x.shape[1]"
_TYPED = {"T": "=x.ctype"}

_CASES = {
    "wmma_matmul.cu": (
        {"op": "matmul", "shapes": _PRODUCT},
        {
            "args": ["a", "b", "out", *_SIZES],
            "defines": {"T": "=a.ctype"},
            "grid": ["cdiv(b.shape[1], 16)", "cdiv(a.shape[0], 16)"],
            "block": [32],
        },
    ),
    "shuffle_softmax.cu": (
        {"op": "softmax", "shape": [37, 1000]},
        {"args": ["x", "out", _WIDTH], "defines": _TYPED, "block": [32], **_ROWS},
    ),
    "cub_rms_norm.cu": (
        {"op": "rms_norm", "shape": [37, 1000]},
        {"args": ["x", "gamma", "out", _WIDTH, "float32:epsilon"], "defines": _TYPED, "block": [128], **_ROWS},
    ),
    "cooperative_sum.cu": (
        {"op": "reduce_sum", "shape": [37, 1000]},
        {"args": ["x", "out", "int32:x.shape[0]", _WIDTH], "grid": [16], "block": [128]},
    ),
    "tiled_matmul.py": (
        {"op": "matmul", "shapes": _PRODUCT},
        {"args": ["a", "b", "out", *_SIZES], "defines": {"TILE": 64, "STEP": 32}, "grid": _TILES},
    ),
    "scaled_matmul.py": (
        {"op": "scaled_matmul", "shapes": _PRODUCT},
        {"args": ["a", "b", "a_scale", "b_scale", "out", *_SIZES], "defines": {"TILE": 64}, "grid": _TILES},
    ),
    "flash_attention.py": (
        {"op": "attention", "shapes": {"q": [1, 2, 100, 64], "k": [1, 2, 300, 64]}},
        {
            "args": ["q", "k", "v", "out", "int32:q.shape[2]", "int32:k.shape[2]"],
            "defines": {"D": "=q.shape[3]", "TILE": 64},
            "grid": ["cdiv(q.shape[2], TILE)", "q.shape[0] * q.shape[1]"],
        },
    ),
    "row_layer_norm.py": (
        {"op": "layer_norm", "shape": [37, 1000]},
        {"args": ["x", "gamma", "beta", "out", _WIDTH, "float32:epsilon"], "defines": {"BLOCK": 1024}, **_ROWS},
    ),
}


KERNELS = [
    ("wmma_matmul.cu", "float16", 1),
    ("wmma_matmul.cu", "bfloat16", 1),
    ("shuffle_softmax.cu", "float32", 1),
    ("shuffle_softmax.cu", "bfloat16", 1),
    ("cub_rms_norm.cu", "float16", 1),
    ("cooperative_sum.cu", "float32", 1),
    ("tiled_matmul.py", "float16", 1),
    ("tiled_matmul.py", "bfloat16", 1),
    ("scaled_matmul.py", "float8_e4m3fn", 1),
    ("scaled_matmul.py", "float8_e5m2", 1),
    ("flash_attention.py", "float16", 0.01),
    ("flash_attention.py", "bfloat16", 0.01),
    ("row_layer_norm.py", "float32", 1),
    ("row_layer_norm.py", "bfloat16", 1),
]
"""Each with a dtype, and a value of FAULT that makes it wrong."""


def request(name, dtype, *, fault=0, options=(), **fields):
    spec, kernel = _CASES[name]
    kernel = kernel | {
        "language": "cuda" if name.endswith(".cu") else "triton",
        "source": (_FOLDER / name).read_text(),
        "defines": kernel.get("defines", {}) | {"FAULT": fault},
        "options": list(options),
    }
    return spec | {"dtype": dtype, "kernel": kernel} | fields
