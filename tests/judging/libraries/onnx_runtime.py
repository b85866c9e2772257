"""ONNX Runtime's CPU kernels, each as a model of one node."""

import onnxruntime
from onnx import helper

from tests.judging.verdicts import stored

_SAME_NAME = """Abs Neg Reciprocal Sqrt Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Floor
Ceil Add Sub Mul Div Pow Relu Sigmoid Softplus Softsign Selu Mish Gelu HardSwish MatMul Softmax"""
_ALONG_ROWS = {"axes": [-1], "keepdims": 0}

NODES = {
    **{name.lower(): (name, {}) for name in _SAME_NAME.split()},
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
    "log_softmax": ("LogSoftmax", {}),
    "batch_matmul": ("MatMul", {}),
    "layer_norm": ("LayerNormalization", {}),
    "rms_norm": ("RMSNormalization", {"epsilon": 1e-6}),
    "reduce_sum": ("ReduceSum", _ALONG_ROWS),
    "reduce_mean": ("ReduceMean", _ALONG_ROWS),
    "reduce_logsumexp": ("ReduceLogSumExp", _ALONG_ROWS),
    "attention": ("Attention", {}),
}


def kernel(case):
    if case.dtype.name == "bfloat16":  # its Python interface takes no such arrays
        return None
    kind, attrs = NODES[case.op.name]
    constants = [helper.make_tensor("axes", helper.TensorProto.INT64, [1], attrs["axes"])] if "axes" in attrs else []
    others = {name: value for name, value in attrs.items() if name != "axes"}
    node = helper.make_node(kind, [*case.inputs, *(each.name for each in constants)], case.outputs, **others)
    inputs, outputs = (
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(case.dtypes[n]), case.shapes[n])
            for n in names
        ]
        for names in (case.inputs, case.outputs)
    )
    graph = helper.make_graph([node], "one", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return lambda given: stored(case, dict(zip(case.outputs, session.run(None, dict(given)), strict=True)))
