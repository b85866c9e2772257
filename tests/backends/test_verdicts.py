"""Every language gets the same verdicts."""

import json

import pytest

import ops
from tests.backends.languages import on_gpu, on_pocl, relu, targets
from tests.support import ROOT, eventually, kinds

everywhere = targets("cuda", "opencl", "triton", "tvm", "python")
FOUNDING = [
    ("bias_add", "float16", {"shape": [2, 3, 5, 7, 16], "attrs": {"data_format": "NC1HWC0"}}),
    ("inv_grad", "int8", {}),
    ("apply_adagrad", "float32", {"dtypes": {"var_out": "float64"}}),
    ("triangle", "float64", {"shape": [37], "attrs": {"lower": False, "const_value": 0.1}}),
    ("avgpool_grad", "float32", {}),
]


def bundled(op, language, **fields):
    return {"op": op, **ops.get(op).example, "kernel": {"language": language, "bundled": True}, **fields}


@targets("cuda", "opencl", "triton", "tvm")
@pytest.mark.parametrize(("op", "dtype", "fields"), FOUNDING)
def test_the_founding_ops_pass(server, language, device, op, dtype, fields):
    result = server.verify(bundled(op, language, dtype=dtype, device=device, **fields))
    assert result["passed"], result["summary"]
    assert result["device"].startswith("virtual") == (device == "virtual")


@targets("cuda", "opencl", "tvm")
def test_one_bfloat16_build_serves_every_shape(server, language, device):
    result = server.verify(bundled("bias_add", language, dtype="bfloat16", dynamic=True, device=device))
    assert result["passed"], result["summary"]
    assert "edge shapes" in result["summary"]


def test_tvm_gets_a_symbol_for_sizes_that_follow_from_others(server):
    result = server.verify(bundled("avgpool_grad", "tvm", dynamic=True))
    assert result["passed"], result["summary"]


@everywhere
@pytest.mark.parametrize(
    ("fault", "kind", "said"),
    [
        ({"factor": 1.001}, "mismatch", "wrong"),
        ({"extra": 2}, "out_of_bounds", "past its end"),
        ({"extra": -3}, "unwritten_output", "3 of 1,155"),
        ({"last": "no_such_name(;"}, "build_error", "line 4"),
        ({"hang": True, "timeout_s": 0.5}, "timeout", "the launch"),
    ],
)
def test_each_fault_gets_its_finding(server, language, device, fault, kind, said):
    result = server.verify(relu(language, device=device, **fault))
    assert (result["status"], kinds(result)[:1]) == ("failed", [kind]), result["summary"]
    assert said in result["summary"]


@everywhere
def test_the_kernel_without_a_fault_passes(server, language, device):
    result = server.verify(relu(language, device=device))
    assert result["passed"], result["summary"]


@targets("opencl", "triton")
def test_args_that_do_not_fit_are_a_build_error(server, language, device):
    result = server.verify(relu(language, device=device, kernel={"args": ["x", "out"]}))
    assert kinds(result) == ["build_error"]
    assert "kernel.args" in result["summary"]


@pytest.mark.parametrize("language", [on_pocl("opencl"), "cuda", on_gpu("cuda")])
def test_a_block_that_is_too_large_is_the_kernels_fault(server, language):
    result = server.verify(relu(language, kernel={"block": [1 << 20]}))
    assert kinds(result) == ["crash"]
    assert "1048576" in result["summary"]


@pytest.mark.parametrize("language", [on_pocl("opencl"), "cuda", on_gpu("cuda")])
def test_an_input_that_is_written_shows(server, language):
    pointer = "__global float *" if language == "opencl" else "float *"
    assert "input_modified" in kinds(server.verify(relu(language, last=f"if (i == 7) (({pointer})x)[7] = 0.5f;")))


@pytest.mark.gpu
def test_a_device_fault_ends_only_its_own_job(server):
    assert kinds(server.verify(relu("cuda", last="out[1L << 40] = 0;"))) == ["out_of_bounds"]
    assert server.verify(relu("cuda"))["passed"]


@pytest.mark.needs("pocl-opencl-icd")
def test_opencl_loads_and_stores_unsigned_integers(server):
    source = """#include "kverify.h"
__kernel void put(__global const T *x, __global T *out) {
  KV_STORE(T, out, get_global_id(0), KV_LOAD(T, x, get_global_id(0)));
}"""
    kernel = {"language": "opencl", "source": source, "defines": {"T": "=x.ctype"}}
    reference = {"source": "def reference(x):\n    return x"}
    result = server.verify({"reference": reference, "shapes": {"x": [300]}, "dtype": "uint32", "kernel": kernel})
    assert result["passed"], result["summary"]


@pytest.mark.parametrize(
    ("last", "said"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("eval('(')", "SyntaxError"),
        ("error = KeyError(); raise error from error", "KeyError"),
    ],
)
def test_a_python_exception_names_its_line(server, last, said):
    result = server.verify(relu("python", last=last, timeout_s=5))
    assert (kinds(result), result["findings"][0]["line"]) == (["crash"], 4)
    assert said in result["summary"]


def test_a_triton_error_names_its_line(server):
    result = server.verify(relu("triton", last="tl.arange(0, 3)"))
    assert (kinds(result), result["findings"][0]["line"]) == (["build_error"], 4)
    assert "power of 2" in result["summary"]


def test_a_tvm_schedule_may_use_threads(server):
    source = """import tvm
from tvm import te
def relu(x, TILE):
    out = te.compute(x.shape, lambda i: te.if_then_else(x[i] < 0, 0.0, x[i]), "out")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([x, out]))
    outer, inner = schedule.split(schedule.get_loops(schedule.get_sblock("out"))[0], [None, TILE])
    schedule.parallel(outer)
    return schedule
"""
    kernel = {"language": "tvm", "source": source, "options": ["opt_level=3", "tirx.disable_vectorize=true"]}
    result = server.verify({"op": "relu", "shape": [1155], "kernel": kernel, "tune": {"TILE": [8, 64]}})
    assert [each["status"] for each in result["tuning"]["candidates"]] == ["passed"] * 2, result["summary"]
    assert "TVMBackendParallelLaunch" in result["build"]["generated_source"]
    assert not result["stderr"]


def test_numba_meets_the_guard_pages(server):
    source = "import numba\n@numba.njit\ndef relu(x, out):\n    for i in range(x.size + 1): out[i] = max(x[i], 0)"
    result = server.verify({"op": "relu", "shape": [1024], "kernel": {"language": "python", "source": source}})
    assert "x: read 1 element past its end" in result["summary"]


_STAGED = {
    "opencl": """__kernel void relu(__global const float *x, __global float *out, __local float *tile) {
  const int own = get_local_id(0), i = get_global_id(0);
  tile[63 - own] = x[i - own + 63 - own];
  BARRIER;
  out[i] = tile[own] < 0 ? 0 : tile[own];
}""",
    "cuda": """__global__ void relu(const float *x, float *out) { extern __shared__ float tile[];
  const int own = threadIdx.x, i = blockIdx.x * 64 + own;
  tile[63 - own] = x[i - own + 63 - own];
  BARRIER;
  out[i] = tile[own] < 0 ? 0 : tile[own];
}""",
}


@pytest.mark.parametrize(
    ("language", "barrier"),
    [on_pocl("opencl", "barrier(CLK_LOCAL_MEM_FENCE)", needs=["oclgrind"]), on_gpu("cuda", "__syncthreads()")],
)
def test_the_sanitizer_finds_a_missing_barrier(server, language, barrier):
    def verified(barrier):
        kernel = {"source": _STAGED[language], "block": [64], "shared_bytes": "64 * 4", "defines": {"BARRIER": barrier}}
        return server.verify(
            {"op": "relu", "shape": [256], "sanitize": True, "kernel": {"language": language, **kernel}}
        )

    right, wrong = verified(barrier), verified("")
    assert right["passed"], right["summary"]
    assert "found nothing" in right["notes"][0]
    assert kinds(wrong)[0] == "data_race", wrong["summary"]
    assert wrong["findings"][0]["line"] in (3, 5)


@pytest.mark.parametrize("language", ["python", "triton", "tvm"])
def test_submitted_python_is_confined_from_its_first_line(server, tmp_path, language):
    secret, target = tmp_path / "secret", tmp_path / "written"
    secret.write_text("hidden words")
    request = relu(language)
    request["kernel"]["source"] += f"""
import os
for attempt in (lambda: print(open({str(secret)!r}).read()), lambda: open({str(target)!r}, "w")):
    try: attempt()
    except PermissionError: print("refused")
print(os.environ)
"""
    result = server.verify(request)
    printed = result["stdout"] + result["build"]["log"]
    assert result["passed"], result["summary"]
    assert printed.count("refused") >= 2
    assert "hidden words" not in printed and "A_SECRET" not in printed and not target.exists()


def test_a_python_kernel_starts_no_process_and_keeps_no_file(server):
    assert "PermissionError" in server.verify(relu("python", last="__import__('os').fork()"))["summary"]
    request = relu("python")
    request["kernel"]["source"] += "import os; print(os.getcwd(), end=''); open('left', 'x')"
    first, second = server.verify(request), server.verify(request)
    assert first["passed"] and second["passed"]
    eventually(lambda: not (ROOT / first["stdout"]).exists())


@pytest.mark.parametrize(
    ("request_", "field", "said"),
    [
        (relu("python", device="virtual"), "device", "there is cpu"),
        (relu("triton", kernel={"grid": None}), "kernel.grid", "is required"),
        (relu("python", device="cuda"), "device", "there is cpu"),
        (relu("cuda", device="cuda:99"), "device", "no worker has"),
        (relu("python", sanitize=True), "sanitize", "no sanitizer"),
        (relu("python", kernel={"grid": [1]}), "kernel.grid", "means nothing"),
        on_pocl(relu("opencl", kernel={"block": ["x.size / 2"]}), "kernel.block[0]", "whole number"),
        on_pocl(relu("opencl", kernel={"grid": [-1]}), "kernel.grid[0]", "greater than or equal to 0"),
        (relu("tvm", kernel={"supports": {"at_most": {"x.shape[0]": -1}}}), "kernel.supports.at_most.x.shape[0]", "-1"),
        (relu("triton", kernel={"options": ["num_warps=04"]}), "kernel.options[0]", "num_warps=N"),
        on_pocl(relu("opencl", kernel={"options": ["-I/etc"]}), "kernel.options[0]", "among kernel.files"),
        on_pocl(relu("opencl", kernel={"options": ["-Xclang"]}), "kernel.options[0]", "-cl-"),
        on_pocl(relu("opencl", kernel={"source": ""}), "kernel.source", "is required"),
        on_pocl(relu("opencl", kernel={"bundled": True}), "kernel.source", "only one"),
        (relu("tvm", kernel={"source": "", "id": "0" * 32}), "kernel.id", "no kernel has"),
    ],
)
def test_what_cannot_run_is_refused_at_once(server, request_, field, said):
    reply = server.post("/verify", json=request_)
    assert reply.status_code == 422, reply.text
    assert reply.json()["errors"][0]["field"] == field
    assert said in reply.json()["detail"]


@pytest.mark.parametrize(
    "name", [on_pocl("bias_add.cl"), "bias_add_triton.py", "bias_add_torch.py", "bias_add.cu", on_gpu("bias_add.cu")]
)
def test_the_examples_pass(server, name):
    source = ROOT / "examples" / name
    spec = source.with_name(f"{name.replace('.', '_').removesuffix('_py')}.json").read_text()
    result = server.post("/verify", files={"spec": spec, "source": (name, source.read_bytes())}).json()
    assert result["passed"], result
    assert bool(result["tuning"]) == ("tune" in json.loads(spec))


def test_a_kernels_process_holds_its_entry_in_proc_open(server):
    """Or an idle one would lose the right to it when Linux drops the name from its cache."""
    request = relu("python")
    request["kernel"]["source"] += """import os
print(any(os.path.realpath(f"/proc/self/fd/{each}") == f"/proc/{os.getpid()}" for each in os.listdir("/proc/self/fd")))
"""
    assert server.verify(request)["stdout"] == "True\n"
