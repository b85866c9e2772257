"""Products of packed numbers. The gguf package and ml_dtypes decode them, and PyTorch multiplies."""

import gguf
import numpy as np
import torch

GGML = {18: gguf.GGMLQuantizationType.Q4_0, 34: gguf.GGMLQuantizationType.Q8_0}


def ggml(blocks):
    """[..., 32] from [..., bytes]."""
    return torch.tensor(gguf.dequantize(blocks.numpy().astype(np.uint8), GGML[blocks.shape[-1]])).double()


def ggml_dot(x, y):
    return torch.linalg.vecdot(ggml(x).flatten(-2), ggml(y).flatten(-2))


FORMATS = {
    "vec_dot_q4_0_q8_0": ggml_dot,
    "vec_dot_q8_0_q8_0": ggml_dot,
    "mul_mat_q4_0_q8_0": lambda w, x: ggml(x).flatten(1) @ ggml(w).flatten(1).T,
    "dequantize_row_q4_0": ggml,
    "dequantize_row_q8_0": ggml,
}
