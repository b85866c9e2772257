"""Runs that fill every page, for the tests and for scripts/screenshots."""

import json

from tests.support import RELU, ROOT, relu

BIAS_ADD = json.loads((ROOT / "examples/bias_add.json").read_text())
RACE = {
    "op": "relu",
    "shape": [64],
    "device": "virtual",
    "kernel": {
        "language": "cuda",
        "block": [64],
        "source": """__global__ void kernel(const float *x, float *out) {
  __shared__ float tile[64];
  tile[63 - threadIdx.x] = x[63 - threadIdx.x];
  float value = tile[threadIdx.x];
  out[threadIdx.x] = value < 0 ? 0 : value;
}
""",
    },
}
# Within the bound at every element, but too small throughout.
LEANING = {
    "op": "reduce_mean",
    "shape": [2048, 256],
    "dtype": "float16",
    "special_values": False,
    "kernel": {
        "source": """void kernel(const _Float16 *x, _Float16 *out) {
  for (int row = 0; row < 2048; row++) {
    double sum = 0;
    for (int i = 0; i < 256; i++) sum += x[row * 256 + i];
    out[row] = sum / 256.1;
  }
}
"""
    },
}
PROJECT = relu(
    "for (int64_t i = 0; i < n; i++) out[i] = clamped(x[i]);",
    prelude='#include "lib/clamp.h"',
    kernel={
        "files": {
            "lib/clamp.h": "static float clamped(float x) {\n  return x < zero ? 0 : x;\n}\n",
            "lib/unused.h": "#define UNUSED 1\n",
        }
    },
)
_LAYERS = """import torch

batch_size = 64

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(12)))

    def forward(self, x):
        return self.layers(x)

def get_inputs():
    return [torch.randn(batch_size, 16)]

def get_init_inputs():
    return []
"""
DEEP_MODEL = {
    "reference": {"language": "torch", "source": _LAYERS},
    "kernel": {"language": "torch", "source": _LAYERS.replace("class Model", "class ModelNew")},
    "benchmark": True,
    "device": "cpu",
    "sizes": {"batch_size": 8},
}
AUTOTUNED = {
    "op": "add",
    "shape": [200],
    "kernel": {
        "language": "torch",
        "source": """import torch, triton, triton.language as tl

@triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 256})], key=["n"])
@triton.jit
def add_blocks(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)

def kernel(x, y):
    out = torch.empty_like(x)
    add_blocks[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, out, x.numel())
    return out
""",
    },
}


def bias_add(source, **fields):
    return BIAS_ADD | {"kernel": BIAS_ADD["kernel"] | {"source": source}} | fields


def candidates(name):
    """Two right kernels for one problem, of which one sleeps, and a wrong one."""
    bodies = {"sleepy": f"usleep(5000); {RELU}", "wrong": "", "plain": RELU}
    cases = [relu(body, prelude="#include <unistd.h>", name=each) for each, body in bodies.items()]
    return {"name": name, "defaults": {"benchmark": True}, "cases": cases}


def run_suites(server):
    """Three commits of one suite. Each breaks other kernels."""
    right, wrong = ((ROOT / f"examples/{name}.c").read_text() for name in ("bias_add", "bias_add_wrong"))
    for branch, commit, source, body in (
        ("main", "4e1f09a", right, RELU),
        ("main", "b7c22d1", right, "for (int64_t i = 0; i < n; i++) out[i] = fmaxf(x[i], 0);"),
        ("feature/vectorise-the-remainder-loop-of-every-bias-kernel", "91d03fe", wrong, RELU),
    ):
        bundled = [{"op": op, "matrix": {"dtype": ["float16", "float32"]}} for op in ("softmax", "gelu")]
        suite = {
            "name": "cpu kernels",
            "labels": {"commit": commit, "branch": branch},
            "defaults": {"shape": [64, 100]},
            "cases": [*bundled, relu(body), bias_add(source, matrix={"shape": [[8, 64], [33, 35]]})],
        }
        run = server.post("/suites", json=suite).json()
    return run


def result_page(server, request):
    return f"results/{server.verify(request)['id']}"


def basic_pages(server):
    """By name, each page's address."""
    run = run_suites(server)
    failed = next(case for case in run["cases"] if case["status"] == "failed")
    server.post(f"/results/{server.get('/results', params={'case': failed['case']}).json()['items'][-1]['id']}/replay")
    striped = "for (int64_t i = 0; i < n; i++) out[i] = i % 70 > 63 ? x[i] : x[i] < 0 ? 0 : x[i];"
    return {
        "overview": "",
        "result": result_page(server, relu(striped, shape=(48, 70), labels=run["labels"])),
        "build-error": result_page(server, relu("for (int64_t i = 0; i < n; i++) out[i] = x[j];")),
        "history": f"cases/{failed['case']}",
        "suites": "suites",
        "suite": f"suites/{run['id']}",
        "comparison": f"suites/{run['id']}/compare",
        "ops": "ops?search=norm",
        "op": "ops/conv2d",
        "pytorch": "pytorch",
    }


def evidence_pages(server):
    requests = {
        "noise": LEANING,
        "race": RACE,
        "project": PROJECT,
        "deep-model": DEEP_MODEL,
        "autotuned": AUTOTUNED,
        "tuning": relu(tune={"TILE": [8, 16, 32], "UNROLL": [1, 2]}, budget=2),
    }
    ranking = server.post("/suites", json=candidates("relu candidates")).json()
    return {name: result_page(server, each) for name, each in requests.items()} | {"ranking": f"suites/{ranking['id']}"}
