import numpy as np


def reference(x, residual, gamma, epsilon):
    total = x + residual
    return {"out": total / np.sqrt(np.mean(total**2, axis=-1, keepdims=True) + epsilon) * gamma, "total": total}
