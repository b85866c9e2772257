"""Run with `pytest examples/pytest`. It needs no GPU."""

import torch
import torch.nn.functional as F
from row_kernels import rms_norm, softmax

import kverify


def test_softmax():
    kverify.check(softmax, op="softmax", shape=[8, 1000], dtype="float16")


def test_rms_norm():
    torch.manual_seed(0)
    x, w = torch.randn(4, 300).bfloat16(), torch.randn(300).bfloat16()
    kverify.check(rms_norm, reference=lambda x, w, eps: F.rms_norm(x, w.shape, w, eps), inputs=(x, w, 1e-6))
