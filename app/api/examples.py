"""The requests that the OpenAPI page offers. The tests post each of them."""

from typing import Any

_BIAS_ADD = """#include <stdint.h>
void bias_add(const T *x, const T *bias, T *out, int64_t size, int32_t channels) {
  for (int64_t i = 0; i < size; i++) out[i] = x[i] + bias[i / INNER % channels];
}
"""
_RELU = """#include <stdint.h>
void relu(const float *x, float *out, int64_t n, int64_t block_dim) {
  for (int64_t i = 0; i < n / 8 * 8; i++) out[i] = x[i] < 0 ? 0 : x[i];
}
"""
_SWIGLU = """#include <math.h>
void kernel(const float *gate, const float *up, float *out, long n) {
  for (long i = 0; i < n; i++) out[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
}
"""
_REFERENCE = """import numpy as np
def reference(gate, up):
    return gate / (1 + np.exp(-gate)) * up
"""

EXAMPLES: dict[str, dict[str, Any]] = {
    "submitted": {
        "summary": "Your own kernel",
        "value": {
            "op": "bias_add",
            "shape": [2, 16, 14, 14],
            "dtype": "float16",
            "attrs": {"data_format": "NCHW"},
            "kernel": {
                "language": "c",
                "source": _BIAS_ADD,
                "args": ["x", "bias", "out", "int64:x.size", "int32:x.shape[1]"],
                "defines": {"T": "=x.ctype", "INNER": "=x.shape[2] * x.shape[3]"},
                "options": ["-O3"],
            },
        },
    },
    "reference": {
        "summary": "Your own reference",
        "value": {
            "reference": {"source": _REFERENCE},
            "shapes": {"gate": [33, 65], "up": [33, 65]},
            "kernel": {"source": _SWIGLU, "args": ["gate", "up", "out", "int64:out.size"]},
        },
    },
    "bundled": {"summary": "An op's bundled kernel", "value": {"op": "inv_grad", "shape": [33, 65], "dtype": "int8"}},
    "failing": {
        "summary": "A kernel that fails at other shapes",
        "value": {"op": "relu", "shape": [1024], "dynamic": True, "kernel": {"source": _RELU}},
    },
}
