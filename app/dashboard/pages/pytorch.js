// A form for a PyTorch reference and a candidate to replace it.

import { h } from "../dom.js";
import { heading, panel } from "../parts/basics.js";
import { pretty, workbench } from "../parts/workbench.js";

const STARTER = {
  reference: `import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.softmax(x, dim=-1)


def get_inputs():
    return [torch.randn(16, 1000)]


def get_init_inputs():
    return []
`,
  source: `import torch


class ModelNew(torch.nn.Module):
    def forward(self, x):
        e = torch.exp(x - x.amax(-1, keepdim=True))
        return e / e.sum(-1, keepdim=True)
`,
  spec: pretty({ benchmark: false, reference: { language: "torch" }, kernel: { language: "torch" } }),
};

const INTRODUCTION = [
  "Paste a task file (`Model` and `get_inputs`) as the reference, and a `ModelNew` as the kernel. It may launch Triton, " +
    'CUDA or C++. For plain functions, name them `reference` and `kernel`, and add `"shapes": {"x": [16, 1000]}`.',
  'With `"benchmark": true`, a right kernel is timed against the reference. That needs a real GPU, or `"device": "cpu"`.',
];

const introduction = () =>
  panel(
    "",
    INTRODUCTION.map((text) => h("p", {}, withCode(text))),
  );
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));

export const pytorchPage = ({ show, signal }) =>
  workbench({
    name: "pytorch",
    starter: STARTER,
    show: (...content) => show(heading(null, "Verify against PyTorch"), introduction(), content),
    signal,
  });
