"""A task in KernelBench's form: a gated activation with a learned scale."""

import torch

batch_size = 16
features = 300


class Model(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(features))

    def forward(self, gate, up):
        return torch.nn.functional.silu(gate) * up * self.scale


def get_inputs():
    return [torch.randn(batch_size, features), torch.randn(batch_size, features)]


def get_init_inputs():
    return [features]
