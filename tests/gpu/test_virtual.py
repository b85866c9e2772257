"""CUDA and Triton on the virtual GPU, through the service."""

import pytest

from app.backends.devices import cuda_devices
from tests.backends.languages import relu
from tests.gpu.cases import SAMPLES, VALUES, request
from tests.support import kinds

both = pytest.mark.parametrize("language", ["cuda", "triton"])


def verified(server, spec):
    return server.verify(spec | {"device": "virtual"})


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_a_right_kernel_passes_and_its_fault_is_named(server, name):
    sample = SAMPLES[name]
    right, wrong = (verified(server, request(name, fault=each)) for each in (0, sample.fault))
    assert right["passed"], right["summary"]
    assert wrong["status"] == "failed" and kinds(wrong)[0] in sample.found_as, wrong["summary"]
    assert sample.found_as is VALUES or wrong["findings"][0]["line"], wrong["summary"]


@both
def test_it_is_the_default_without_a_gpu_and_stands_in_for_none_that_is_named(server, language):
    result = server.verify(relu(language))
    assert result["passed"], result["summary"]
    assert result["device"].startswith("virtual") == ("virtual GPU" in result["summary"]) == (not cuda_devices())
    for device in ("gpu", "cuda", "cuda:sm_80") * (not cuda_devices()):
        assert server.post("/verify", json=relu(language, device=device)).status_code == 422


def test_triton_on_the_cpu_is_the_virtual_gpu(server):
    result = server.verify(relu("triton", device="cpu"))
    assert result["passed"] and result["device"].startswith("virtual")


def test_a_triton_source_cannot_change_what_runs_it(server):
    spec = relu("triton", factor=-1)
    spec["kernel"]["source"] += """
from triton.runtime.interpreter import InterpreterBuilder
InterpreterBuilder.create_fmul = lambda builder, left, right: left
print("its Python ran")
"""
    result = verified(server, spec)
    assert (kinds(result)[0], result["stdout"]) == ("mismatch", "")


@pytest.mark.parametrize(("place", "offset"), [("n", 1155), ("-1", -1)])
def test_a_read_that_changes_no_result_has_its_tensor_offset_and_line(server, place, offset):
    result = verified(server, relu("cuda", last=f"if (!i && ((volatile float *)x)[{place}] == 12345) out[0] = 1;"))
    expected = {"kind": "out_of_bounds", "tensor": "x", "offset": offset, "access": "read", "line": 4}
    assert result["findings"][0].items() >= expected.items()


@pytest.mark.parametrize(("index", "status"), [("long long", "passed"), ("int", "failed")])
def test_a_32_bit_offset_wraps(server, index, status):
    source = """__global__ void relu(const int *x, int *out, long long pitch) {
      out[blockIdx.x * 32 + threadIdx.x] = max(x[INDEX(blockIdx.x * pitch) + INDEX(threadIdx.x)], 0);
    }""".replace("INDEX", f"({index})")
    kernel = {"source": source, "args": ["x", "out", "int64:x.strides[0]"], "grid": [5], "block": [32]}
    result = verified(
        server, relu("cuda", shape=[5, 32], dtype="int32", kernel=kernel | {"supports": {"strides": True}})
    )
    assert result["status"] == status, result["summary"]
    assert result["passed"] or "does a 32-bit offset wrap?" in result["summary"]


def test_a_race_between_blocks_names_its_tensor(server):
    result = verified(server, relu("cuda", last="if (i == 1000) out[3] += 1;"))
    assert result["findings"][0].items() >= {"kind": "data_race", "tensor": "out", "offset": 3}.items()


def test_a_race_within_a_triton_program_has_both_lines(server):
    early = "tl.store(out + 200, 7.0, tl.program_id(0) == 0)"
    finding = verified(server, relu("triton", last=early))["findings"][0]
    assert finding.items() >= {"kind": "data_race", "tensor": "out", "line": 7, "other_line": 4}.items()
    assert verified(server, relu("triton", last=f"{early}; tl.debug_barrier()"))["passed"]


@pytest.mark.parametrize(
    ("dtype", "ending"),
    [
        ("float32", "tl.store(out + at, value, at < n); tl.store(out + at, RELU(tl.load(out + at, at < n)), at < n)"),
        ("bfloat16", "tl.store(out + at, 0, at < n); tl.debug_barrier(); tl.atomic_add(out + at, RELU(value), at < n)"),
    ],
    ids=["spare warps read too early", "a word is swapped at an odd end"],
)
def test_what_tritons_compiler_adds_raises_no_alarm(server, dtype, ending):
    spec = relu("triton", shape=[35], dtype=dtype, special_values=False, kernel={"defines": {"BLOCK": 16}})
    start = spec["kernel"]["source"].rpartition("tl.store")[0]
    spec["kernel"]["source"] = f"{start}{ending}\n@triton.jit\ndef RELU(v): return tl.where(v < 0, 0, v)\n"
    result = verified(server, spec)
    assert result["passed"], result["summary"]


@pytest.mark.parametrize(
    ("language", "file", "text", "call"),
    [
        ("cuda", "lib/peek.cuh", "\n__device__ void peek(const volatile float *at) { float v = *at; }", "peek(x + n);"),
        (
            "triton",
            "lib/peek.py",
            "import triton\n@triton.jit\ndef peek(at): triton.language.store(at, 0)",
            "peek(x + n)",
        ),
    ],
)
def test_a_fault_in_another_file_names_that_file(server, language, file, text, call):
    spec = relu(language, last=call, kernel={"files": {file: text}})
    first = f'#include "{file}"' if language == "cuda" else "from lib.peek import peek"
    spec["kernel"]["source"] = f"{first}\n{spec['kernel']['source']}"
    finding = verified(server, spec)["findings"][0]
    assert finding.items() >= {"kind": "out_of_bounds", "file": file, "line": text.count("\n") + 1}.items(), finding


def test_an_endless_loop_is_found_at_a_large_shape(server):
    endless = "for (int step = n; step != 5; step /= 2) if (step == 3) out[i] += 1;"
    result = verified(server, relu("cuda", last=endless, shape=[1 << 19], timeout_s=1))
    assert (kinds(result), result["findings"][0]["line"]) == (["timeout"], 4), result["summary"]


def test_assertions_and_printing(server):
    result = verified(server, relu("cuda", last="assert(i != 5);"))
    assert (kinds(result), result["findings"][0]["line"]) == (["crash"], 4)
    assert verified(server, relu("cuda", last=r'if (!i) printf("%d\n", n);'))["stdout"].startswith("1155\n")


def test_a_missing_instruction_is_an_error_that_names_it(server):
    result = verified(server, relu("cuda", last="if (i < n) out[i] = tex1Dfetch<float>(n, i);"))
    assert (result["status"], result["findings"]) == ("error", [])
    assert "tex" in result["summary"]


@pytest.mark.parametrize(
    "spec",
    [
        relu("cuda", last='asm volatile("fence.proxy.async;");'),
        relu("cuda", kernel={"shared_bytes": 200 << 10}),
        request("scaled_matmul.py", "float8_e4m3fn"),
    ],
)
def test_a_kernel_for_a_newer_gpu_is_not_called_wrong(server, spec):
    result = verified(server, spec)
    assert result["status"] == "error" and "newer GPU" in result["summary"], result["summary"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "size"), [("((volatile int *)out)[0] = turn", 1155), ("((volatile int *)x)[turn % n]", 1 << 19)]
)
def test_a_launch_that_is_still_at_work_is_not_called_endless(server, work, size):
    slow = f"if (!i) for (size_t turn = 0; turn < 1ULL << 40; turn++) {{ int kept = {work}; }}"
    result = verified(server, relu("cuda", last=slow, shape=[size], timeout_s=1))
    assert (result["status"], result["findings"]) == ("inconclusive", [])
    assert "slower than a real one" in result["summary"]


def test_it_gives_no_times(server):
    reply = server.post("/verify", json=relu("cuda", device="virtual", benchmark=True))
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, "benchmark")
    result = verified(server, relu("cuda", factor="FACTOR", tune={"FACTOR": [2, 1]}))
    candidates = [(each["status"], each["timing"]) for each in result["tuning"]["candidates"]]
    assert (result["passed"], result["tuning"]["best"]) == (True, None)
    assert candidates == [("failed", None), ("passed", None)]


@both
def test_sanitize_is_accepted(server, language):
    result = verified(server, relu(language, sanitize=True))
    assert result["passed"] and "part of every launch" in result["notes"][0]


@pytest.mark.parametrize(("size", "vectors"), [(1152, True), (1155, False)])
def test_triton_is_specialised_on_multiples_of_16(server, size, vectors):
    result = verified(server, relu("triton", shape=[size]))
    assert result["passed"], result["summary"]
    assert ("ld.global.v4" in result["build"]["generated_source"]) == vectors


def test_a_specialised_build_meets_no_other_shape_and_no_other_alignment(server):
    result = verified(server, relu("triton", shape=[1152], dynamic=True, kernel={"supports": {"alignment": 4}}))
    assert result["passed"] and "edge shapes" in result["summary"], result["summary"]


def test_a_size_of_1_is_a_constant_unless_the_kernel_forbids_that(server):
    spec = relu("triton", last="tl.static_assert(isinstance(n, tl.tensor))", dynamic=True)
    result = verified(server, spec)
    assert kinds(result) == ["build_error"]
    assert result["summary"].startswith("at shape [1], ") and "as a constant: here n" in result["summary"]
    spec["kernel"]["source"] = spec["kernel"]["source"].replace(".jit", ".jit(do_not_specialize=['n'])")
    assert verified(server, spec)["passed"]


def test_an_annotation_gives_a_scalar_its_type(server):
    spec = relu("triton", last="tl.static_assert(n.dtype == tl.int64)", kernel={"args": ["x", "out", "int32:x.size"]})
    spec["kernel"]["source"] = spec["kernel"]["source"].replace("out, n,", "out, n: tl.int64,")
    result = verified(server, spec)
    assert result["passed"], result["summary"]


def test_the_tutorial_matmul_keeps_its_asynchronous_copies(server):
    built = server.post("/builds", json=request("grouped_matmul.py", device="virtual")).json()
    assert "cp.async" in built["build"]["generated_source"]
