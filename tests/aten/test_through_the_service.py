import pytest

REFERENCE = """
import torch.nn.functional as F

def reference(x, w):
    for _ in range(12):
        x = x + F.leaky_relu(F.layer_norm(x @ w, (32,)))
    return x
"""
KERNEL = """
import numpy as np

def kernel(x, w, out):
    for _ in range(12):
        y = x @ w
        y = (y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + np.float32(1e-5))
        x = x + np.where(y > 0, y, y * np.float32(0.01))
    out[...] = x
    %s
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "status", "told"),
    [("", "passed", "noise test"), ("out *= 1.001", "failed", "0.1"), ("out[3, 5] = np.nan", "failed", "[3, 5]")],
)
def test_a_deep_reference_gets_a_verdict_and_a_diagnosis(server, fault, status, told):
    result = server.verify(
        {
            "reference": {"language": "torch", "source": REFERENCE},
            "kernel": {"language": "python", "source": KERNEL % fault},
            "shapes": {"x": [8, 32], "w": [32, 32]},
            "timeout_s": 120,
        }
    )

    assert result["status"] == status, result["summary"]
    assert told in result["summary"]
