"""A relu in each language, with the places where a test can plant a fault."""

import pytest

ARGS = ["x", "out", "int64:x.size"]

_SOURCES = {
    "cuda": """__global__ void relu(const float *x, float *out, int n) {{
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n + {extra}) out[i] = (x[min(i, n - 1)] < 0 ? 0 : x[min(i, n - 1)]) * {factor};
  {last}
}}""",
    "opencl": """__kernel void relu(__global const float *x, __global float *out, int n) {{
  const int i = get_global_id(0);
  if (i < n + {extra}) out[i] = (x[min(i, n - 1)] < 0 ? 0 : x[min(i, n - 1)]) * {factor};
  {last}
}}""",
    "triton": """import triton, triton.language as tl
@triton.jit
def relu(x, out, n, BLOCK: tl.constexpr):
    {last}
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n, 0)
    tl.store(out + at, tl.where(value < 0, 0, value) * {factor}, at < n + {extra})
""",
    "python": """import numpy as np
def relu(x, out, n):
    reach = np.lib.stride_tricks.as_strided(out, [n + {extra}])
    {last}
    reach[...] = np.resize(np.where(x < 0, 0, x), n + {extra}) * {factor}
""",
    "tvm": """import tvm; from tvm import te
from tvm.script import tirx as T
def relu(x):
    {last}
    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((1155,), "float32"), out: T.Buffer((1155,), "float32")):
        for i in range(1155 + {extra}):
            out[i] = T.if_then_else(x[i % 1155] < T.float32(0), T.float32(0), x[i % 1155]) * T.float32({factor})
        {spin}
    return main
""",
}
_SPIN = "while (*(volatile {} float *)x == x[0] || n) if (i < n) out[i] = 0;"
_HANGS = {
    "cuda": {"last": _SPIN.format("const")},
    "opencl": {"last": _SPIN.format("__global const")},
    "triton": {"last": "while tl.load(x, volatile=True) != 12345.0: tl.store(out + tl.program_id(0), 0.0)"},
    "python": {"last": "while True: pass"},
    "tvm": {"spin": 'T.evaluate(T.call_extern("int32", "pause"))'},
}
_LAUNCHES = {
    "cuda": {"args": ARGS, "grid": ["cdiv(x.size, 128)"], "block": [128]},
    "opencl": {"args": ARGS, "grid": ["cdiv(x.size, 128)"], "block": [128]},
    "triton": {"args": ARGS, "grid": ["cdiv(x.size, BLOCK)"], "defines": {"BLOCK": 512}},
    "python": {"args": ARGS},
    "tvm": {},
}


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


def on_pocl(*values, needs=()):
    return pytest.param(*values, marks=pytest.mark.needs("pocl-opencl-icd", *needs))


def targets(*languages):
    """Runs a test on the processor in these languages, and on a GPU in CUDA and Triton."""
    devices = {each: "virtual" if each in ("cuda", "triton") else "cpu" for each in languages}
    here = [on_pocl(*each) if each[0] == "opencl" else each for each in devices.items()]
    return pytest.mark.parametrize(("language", "device"), [*here, on_gpu("cuda", "cuda"), on_gpu("triton", "cuda")])


def relu(language, *, hang=False, extra=0, factor=1, last="", kernel=None, **fields):
    parts = {"extra": extra, "factor": factor, "last": last, "spin": ""} | (_HANGS[language] if hang else {})
    kernel = {
        "language": language,
        "source": _SOURCES[language].format(**parts),
        **_LAUNCHES[language],
        **(kernel or {}),
    }
    return {"op": "relu", "shape": [1155], "kernel": kernel, **fields}
