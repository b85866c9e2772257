"""A PyTorch function as a case, and as its own kernel, in this process."""

from dataclasses import replace

import numpy as np
import torch

from ops.declare import Input
from ops.own import aten
from ops.own.aten.tensors import as_array, torch_dtype
from ops.own.case import OwnCase
from ops.own.function import Function


class _InProcess:
    def __init__(self, function):
        self.function = function

    def survey(self, case, *, thorough):
        shapes = {name: case.shapes[name] for name in case.inputs}
        return self.function.survey(shapes, 1 << 26, thorough=thorough, bounded=True)

    def __getattr__(self, method):
        def call(case, inputs, *rest):
            shapes = {name: each.shape for name, each in (inputs | self.function(_wide(inputs))).items()}
            block = self.function.case(shapes) if len(case.blocks) > 1 else self.function.case(case.shapes)
            return getattr(block.evaluator, method)(block, inputs, *rest)

        return call


def _wide(inputs):
    return {name: each.astype(np.float64) if each.dtype.kind not in "iub" else each for name, each in inputs.items()}


def case_of(function, shapes, dtype="float32", declared=()):
    dtype, declared = np.dtype(dtype), {name: Input(name) for name in shapes} | {each.name: each for each in declared}
    case = OwnCase.declared("reference", list(declared.values()), shapes, dtype, {}, {})
    dtypes = dict(case.dtypes)
    reference = Function(lambda **inputs: aten.evaluate(function, inputs, dtypes), case.op.inputs, dtype, dtypes, {})
    case = case.surveyed(_InProcess(reference))
    return replace(case, evaluator=_InProcess(replace(reference, dtypes=case.dtypes)))


def kernel_of(function, case, change=lambda out: out):
    """`change` spoils each float output."""

    def kernel(inputs):
        tensors = {name: torch.tensor(each).to(torch_dtype(case.dtypes[name])) for name, each in _wide(inputs).items()}
        outputs = {name: change(each) if each.is_floating_point() else each for name, each in function(tensors).items()}
        return {name: as_array(each).astype(case.dtypes[name]) for name, each in outputs.items()}

    return kernel
