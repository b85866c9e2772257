"""PyTorch's own CPU kernels, put through the trials and the judge."""

import os

import numpy as np
import pytest
import torch

import ops
from app.worker.judge import judge
from app.worker.standard import Standard
from app.worker.threads import Threads
from ops import Case, trials
from ops.dtypes import bits
from tests.ops.independent import KERNELS

DTYPES = ("float32", "float16", "bfloat16")
SEEDS = range(int(os.environ.get("TEST_SEEDS", "1")))
THREADS = Threads(1)
torch.set_num_threads(1)


def launch(case, inputs):
    tensors = [torch.tensor(each.view(f"i{each.itemsize}")).view(getattr(torch, each.dtype.name)) for each in inputs.values()]
    results = KERNELS[case.op.name](*tensors, **case.attrs)
    results = results if isinstance(results, tuple) else (results,)
    with np.errstate(all="ignore"):
        return {
            name: result.detach().double().numpy().astype(case.dtypes[name])
            for name, result in zip(case.outputs, results, strict=True)
        }


def failures(case, inputs):
    outputs = launch(case, inputs)
    for name, tally in judge(case, Standard.of(case, None), inputs, outputs, THREADS).items():
        if tally.wrong:
            value, bound = (each[tally.worst] for each in case.expect(inputs)[name])
            given = {key: each[tally.worst] for key, each in inputs.items() if each.shape == outputs[name].shape}
            yield f"{tally.wrong} of {name}: got {outputs[name][tally.worst]} for {value:.9g} ± {bound:.2g} at {given}"


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name in KERNELS for dtype in DTYPES if dtype in ops.get(name).dtypes]
)
def test_pytorch_passes(name, dtype):
    case = Case.of(name, dtype=dtype, **ops.get(name).example)
    found = [
        (trial.name, failure)
        for seed in SEEDS
        for trial in trials.plan(case)
        for failure in failures(case, trials.draw(case, trial, seed))
    ]
    assert not found, str([each[0] for each in found]) + str(found[0][1])
