"""PyTorch kernels for the tests beside this file, and requests for them."""

import textwrap

IMPORTS = "import torch\nimport triton\nimport triton.language as tl\nfrom torch import nn\n"
RELU_KERNEL = """
@triton.jit
def _relu(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, mask=at < n)
    tl.store(out + at, tl.where(value < 0, 0, value), mask=at < n)

def launch(x, out, n):
    _relu[(triton.cdiv(n, 64),)](x, out, n, BLOCK=64)
    return out
"""


def source(text):
    return IMPORTS + textwrap.dedent(text)


def relu(text, *, prelude=RELU_KERNEL, kernel=None, **fields):
    kernel = {"language": "torch", "source": IMPORTS + prelude + textwrap.dedent(text), **(kernel or {})}
    return {"op": "relu", "shape": [5, 41], "kernel": kernel, **fields}


def against(reference, candidate, **fields):
    return {
        "reference": {"language": "torch", "source": source(reference)},
        "kernel": {"language": "torch", "source": source(candidate)},
        **fields,
    }


def line_of(request, text):
    return next(number for number, line in enumerate(request["kernel"]["source"].splitlines(), 1) if text in line)
