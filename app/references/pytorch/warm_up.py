"""Imported by the fork server of PyTorch references. It runs a small task, so that no child has to set PyTorch up."""

import sys

import numpy as np

from app.references.pytorch.describing import Describer
from app.references.pytorch.reference import on_arrays
from app.references.pytorch.target import Asked
from app.references.pytorch.work import measured
from app.references.source import Source
from ops.declare import Input
from ops.own.function import Function

_TASK = """
import torch
from torch import nn

def get_inputs():
    return [torch.randn(2, 2, 4, 4)]

Model = nn.Sequential(
    nn.Conv2d(2, 2, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 4), nn.LayerNorm(4), nn.Softmax(1)
)
"""


def _run_task(*, backward: bool) -> None:
    source, float32 = Source("torch", _TASK, "Model", {}), np.dtype("float32")
    measured(source, {})
    description, _ = Describer(source, Asked({}, (), (), (), "float32", {}, {}, {}, backward, 1)).describe()
    dtypes = dict.fromkeys(description.inputs, float32)
    entry = on_arrays(source.run({}).Model, description.calling, dtypes, ())
    function = Function(entry, tuple(map(Input, dtypes)), float32, dtypes, {})
    shapes = {name: each.shape for name, each in description.inputs.items()}
    function.survey(shapes, 1 << 20, thorough=not backward, bounded=True)
    del sys.modules["reference"]


_run_task(backward=False)
_run_task(backward=True)

import app.references.warm_up  # noqa: E402, F401
