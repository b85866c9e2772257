"""PyTorch's own kernels as functions of a case's inputs."""

import torch

from tests.judging.verdicts import stored
from tests.ops.independent import KERNELS

torch.set_num_threads(1)
torch.backends.cudnn.allow_tf32 = False


def kernel(case, device="cpu"):
    def launch(inputs):
        with torch.device(device):
            tensors = [
                torch.tensor(each.view(f"i{each.itemsize}")).view(getattr(torch, each.dtype.name))
                for each in inputs.values()
            ]
            results = KERNELS[case.op.name](*tensors, **case.attrs)
        results = results if isinstance(results, tuple) else (results,)
        pairs = zip(case.outputs, results, strict=True)
        return stored(case, {name: each.detach().cpu().double().numpy() for name, each in pairs})

    return launch
