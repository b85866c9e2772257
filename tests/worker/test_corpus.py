"""Whole kernels through the running service."""

import json
import tomllib
from pathlib import Path

import pytest

import ops
from app import kernels
from tests.support import ROOT, kinds

CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())


def lines(name):
    return [json.loads(line) for line in (ROOT / "tests/corpus" / name).read_text().splitlines()]


def expert_cases():
    for listing in sorted((ROOT / "tests/kernels").glob("*/cases.toml")):
        for name, case in tomllib.loads(listing.read_text()).items():
            source, request = listing.with_name(case["source"]), case["request"]
            kernel = {"language": source.suffix[1:], "source": source.read_text(), **request["kernel"]}
            request = {"op": listing.parent.name, **request, "kernel": kernel}
            yield case | {"name": f"{listing.parent.name}/{name}", "request": request}


@pytest.mark.parametrize("case", [*lines("kernels.jsonl"), *expert_cases()], ids=lambda case: case["name"])
def test_verdict(server, case):
    if missing := set(case.get("needs", [])) - CPU_FLAGS:
        pytest.skip(f"this processor lacks {missing}")
    for seed in (None, 1):
        result = server.verify(case["request"] | {"seed": seed})
        assert result["status"] == case["expect"], result["summary"]
        assert not case["findings"] or set(kinds(result)) & set(case["findings"]), result["summary"]


@pytest.mark.parametrize("request_", lines("akg_cases.jsonl"), ids=lambda each: f"{each['op']}-{each['shape']}")
def test_akg_cases_pass(server, request_):
    result = server.verify(request_)
    assert result["passed"], result["summary"]


@pytest.mark.parametrize("op", [op for op in ops.catalogue() if kernels.is_bundled(op.name)], ids=lambda op: op.name)
def test_bundled_kernels_pass_in_every_dtype_and_at_edge_shapes(server, op):
    for dtype in op.dtypes:
        result = server.verify({"op": op.name, "dtype": dtype, "dynamic": dtype == "float32", **op.example})
        assert result["passed"], (dtype, result["summary"])


@pytest.mark.parametrize(
    "request_",
    [
        {"op": "bias_add", "shape": [3, 7, 5], "attrs": {"data_format": "NHWC"}, "dtypes": {"bias": "float16"}},
        {"op": "triangle", "shape": [9, 4], "dtypes": {"out": "bfloat16"}, "attrs": {"const_value": "-inf"}},
        {"op": "triangle", "shape": [9], "dtype": "half", "attrs": {"const_value": 0.1}},
        {"op": "matmul", "shapes": {"a": [5, 300], "b": [300, 4]}, "dtype": "fp16", "dtypes": {"out": "float32"}},
        {"op": "matmul", "shapes": {"a": [5, 0], "b": [0, 4]}},
        {"op": "softmax", "shape": [4, 50, 3], "attrs": {"axis": 1}},
        {"op": "reduce_sum", "shape": [1_000_003]},
        {"op": "argmax", "shape": [5, 1]},
        {"op": "relu", "shape": []},
        *({"op": "layer_norm", "shape": [8, 64], "precision": each} for each in ("tf32", "float16", "bfloat16")),
    ],
    ids=str,
)
def test_unusual_requests_pass(server, request_):
    result = server.verify(request_)
    assert result["passed"], result["summary"]
