"""Products of packed numbers. The gguf package, ONNX and ml_dtypes decode them, and PyTorch multiplies."""

import gguf
import ml_dtypes
import numpy as np
import onnx
import torch

GGML = {18: gguf.GGMLQuantizationType.Q4_0, 34: gguf.GGMLQuantizationType.Q8_0}


def ggml(blocks):
    """[..., 32] from [..., bytes]."""
    return torch.tensor(gguf.dequantize(blocks.numpy().astype(np.uint8), GGML[blocks.shape[-1]])).double()


def ggml_dot(x, y):
    return torch.linalg.vecdot(ggml(x).flatten(-2), ggml(y).flatten(-2))


def halves(packed, dtype, kind):
    """ONNX unpacks the bytes, whose low halves come first."""
    raw = np.ascontiguousarray(packed.numpy().astype(dtype)).view(np.uint8)
    tensor = onnx.helper.make_tensor("x", kind, [*raw.shape[:-1], 2 * raw.shape[-1]], raw.tobytes(), raw=True)
    return torch.tensor(onnx.numpy_helper.to_array(tensor).astype(np.float64))


def int4(words):
    return halves(words, np.int32, onnx.TensorProto.UINT4)


def grouped(x, quants, zeros, scales, group_size):
    return x @ ((quants - zeros.repeat_interleave(group_size, 0)) * scales.repeat_interleave(group_size, 0))


def awq(words):
    """A word holds the even columns, and then the odd ones."""
    return int4(words).unflatten(1, (-1, 2, 4)).mT.flatten(1)


def fp4(packed, scales):
    numbers = halves(packed, np.uint8, onnx.TensorProto.FLOAT4E2M1)
    return numbers * scales.repeat_interleave(numbers.shape[1] // scales.shape[1], 1)


def mxfp4(packed, exponents):
    return fp4(packed, torch.tensor(exponents.numpy().astype(np.uint8).view(ml_dtypes.float8_e8m0fnu).astype(float)))


def block_scaled(a, b, a_scale, b_scale, block_n, block_k):
    a = a * torch.kron(a_scale, torch.ones(1, block_k))[:, : a.shape[1]]
    return a @ (b * torch.kron(b_scale, torch.ones(block_n, block_k))[: len(b), : b.shape[1]]).T


FORMATS = {
    "gptq_matmul": lambda x, q, z, scales, group_size, zero_offset: grouped(
        x, int4(q.T).T, int4(z) + zero_offset, scales, group_size
    ),
    "awq_matmul": lambda x, q, z, scales, group_size: grouped(x, awq(q), awq(z), scales, group_size),
    "mxfp4_matmul": lambda a, b, a_scale, b_scale: mxfp4(a, a_scale) @ mxfp4(b, b_scale).T,
    "mxfp4_weight_matmul": lambda x, w, scale: x @ mxfp4(w, scale).T,
    "nvfp4_matmul": lambda a, b, a_scale, b_scale, alpha: alpha * fp4(a, a_scale) @ fp4(b, b_scale).T,
    "block_scaled_matmul": block_scaled,
    "vec_dot_q4_0_q8_0": ggml_dot,
    "vec_dot_q8_0_q8_0": ggml_dot,
    "mul_mat_q4_0_q8_0": lambda w, x: ggml(x).flatten(1) @ ggml(w).flatten(1).T,
    "dequantize_row_q4_0": ggml,
    "dequantize_row_q8_0": ggml,
}
