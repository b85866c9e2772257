"""Imported by the fork server of PyTorch references, so that no child has to load any of PyTorch."""

import numpy as np
import torch

from app.references.pytorch import describing, reference  # noqa: F401
from app.references.pytorch.work import OnMeta
from ops.own import aten

with OnMeta():
    torch.nn.Conv2d(2, 2, 1)(torch.empty(2, 2, 2, 2)).softmax(1) * 2
aten.evaluate(
    lambda tensors: {"out": torch.autograd.grad((x := tensors["x"].requires_grad_()).exp(), x, x)[0]},
    {"x": np.ones(2)},
    {"x": np.dtype("float32")},
)

import app.references.warm_up  # noqa: E402, F401
