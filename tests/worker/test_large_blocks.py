"""Whole jobs on tensors that no block can cut, or that are as narrow as the marks of their wrong elements."""

import contextlib
import tracemalloc

import pytest

from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.diagnosis import evidence, reproducer
from app.worker.main import verify
from app.worker.resources import Resources
from ops import Case
from ops.bounds import long_rows

ROW = 3 << 20
SOFTMAX = "p = np.exp(x - np.float64(x.max())); out[...] = p / p.sum() * {}"
# What the study of one block of ordinary size takes, in any job.
FIXED_BYTES = 8 << 20


def request(op, dtype, body, size=ROW, **fields):
    source = f"import numpy as np\nnp.seterr(all='ignore')\ndef kernel(x, out): {body}"
    kernel = {"language": "python", "source": source}
    return {"op": op, "dtype": dtype, "shape": [size], "kernel": kernel, "seed": 1, **fields}


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    with contextlib.closing(Resources(Settings(data_dir=tmp_path_factory.mktemp("worker"), threads=1))) as opened:
        yield opened


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (request("softmax", "float32", SOFTMAX.format(1.1)), "10% too large on average"),
        (request("softmax", "float32", SOFTMAX.format(2), tolerance={"rtol": 0.01, "atol": 0}), "scaled by 2"),
        (request("cumsum", "int32", "out[...] = x.cumsum(); out[-1] += 1"), "the last element"),
        (request("argmax", "int8", "out[...] = x.argmin()", 4 * ROW), "for x from -10 to 10"),
        (request("reduce_max", "float32", "out[...] = np.fmax.reduce(x)"), "a NaN is lost"),
        (request("relu", "int8", f"out[:{2 * ROW}] = abs(x[:{2 * ROW}])", 4 * ROW), "were never written"),
    ],
    ids=["noise", "tolerance", "scan", "8-bit row", "special values", "8-bit"],
)
def test_a_failure_is_diagnosed_in_one_and_a_half_times_the_tensors(resources, monkeypatch, caplog, fields, words):
    monkeypatch.setattr(long_rows, "PIECE", 1 << 16)
    monkeypatch.setattr(evidence, "_STUDIED_BLOCK", 1 << 16)
    monkeypatch.setattr(reproducer, "MAX_TENSOR_BYTES", 1 << 20)
    verify(VerifyRequest.model_validate(fields | {"shape": [999]}), resources)  # loads the compiled loops
    tracemalloc.start()
    verdict, _ = verify(VerifyRequest.model_validate(fields), resources)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    resources.tidy()
    assert verdict.status == "failed" and words in verdict.findings[0].message
    assert "the diagnosis went without" not in caplog.text
    assert peak < 1.5 * Case.of(fields["op"], fields["shape"], fields["dtype"]).nbytes + FIXED_BYTES


def test_a_right_kernel_passes_on_one_long_row(resources):
    fields = request("softmax", "float32", SOFTMAX.format(1), long_rows.LONGEST_WHOLE + 77)
    verdict, _ = verify(VerifyRequest.model_validate(fields), resources)
    assert verdict.status == "passed"
