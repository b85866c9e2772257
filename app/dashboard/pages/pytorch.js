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
  spec: pretty({ dtype: "float32", benchmark: false, reference: { language: "torch" }, kernel: { language: "torch" } }),
};

const code = (text) => h("code", {}, text);

const introduction = () =>
  panel(
    "",
    h(
      "p",
      {},
      ["Paste a task file (", code("Model"), " and ", code("get_inputs"), ") as the reference, and a "],
      [code("ModelNew"), " as the kernel. It may launch Triton, CUDA or C++. For plain functions, name them "],
      [code("reference"), " and ", code("kernel"), ", and add ", code('"shapes": {"x": [16, 1000]}')],
      [" to the request. With ", code('"benchmark": true'), ", a right kernel is timed against the reference."],
    ),
  );

export const pytorchPage = ({ show, signal }) =>
  workbench({
    name: "pytorch",
    starter: STARTER,
    show: (...content) => show(heading(null, "Verify against PyTorch"), introduction(), content),
    signal,
  });
