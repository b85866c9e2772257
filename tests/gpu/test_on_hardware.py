"""Kernels as experts write them, launched on a real GPU."""

import pytest

from tests.backends.languages import relu
from tests.gpu.cases import OTHER_DTYPES, SAMPLES, VALUES, request
from tests.support import kinds

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, None) for name in SAMPLES), *OTHER_DTYPES, ("scaled_matmul.py", "float8_e4m3fn")]
)
def test_a_right_kernel_passes_and_its_wrong_values_are_caught(server, name, dtype):
    right = server.verify(request(name, dtype))
    assert right["passed"], right["summary"]
    assert "NVIDIA" in right["device"]
    if SAMPLES[name].found_as is VALUES:  # hardware may hide a race or a stray read
        wrong = server.verify(request(name, dtype, fault=SAMPLES[name].fault))
        assert wrong["status"] == "failed" and kinds(wrong)[0] in VALUES, wrong["summary"]


def test_a_grid_too_large_to_wait_for_is_named(server):
    spec = request("cooperative_sum.cu", "float32")
    spec["kernel"]["grid"] = [1 << 20]
    result = server.verify(spec)
    assert kinds(result) == ["crash"]
    assert "grid.sync() needs all blocks to run at once" in result["summary"]


def test_a_failed_assertion_names_its_line(server):
    result = server.verify(relu("cuda", last="assert(i != 5);"))
    assert (kinds(result), result["findings"][0]["line"]) == (["crash"], 4)
    assert "i != 5" in result["summary"]


def test_what_a_kernel_prints_is_kept(server):
    assert server.verify(relu("cuda", last=r'if (!i) printf("%d\n", n);'))["stdout"].startswith("1155\n")


@pytest.mark.parametrize("language", ["cuda", "triton"])
def test_every_edge_shape_passes(server, language):
    result = server.verify(relu(language, dynamic=True))
    assert result["passed"] and "edge shapes" in result["summary"], result["summary"]


@pytest.mark.parametrize("name", ["cub_rms_norm.cu", "flash_attention.py"])
def test_the_sanitizer_raises_no_false_alarm(server, name):
    result = server.verify(request(name, "float16", sanitize=True))
    assert result["passed"], result["summary"]
    assert sum("found nothing" in note for note in result["notes"]) == 2


# At 1,024 elements, the place just past x would be the next allocation's first.
@pytest.mark.parametrize("past", [0, 1000])
def test_the_sanitizer_finds_a_read_that_changes_no_result(server, past):
    spec = relu("cuda", last=f"if (!i && ((volatile float *)x)[n + {past}] == 12345) out[0] = 1;", shape=[1024])
    assert server.verify(spec)["passed"]
    result = server.verify(spec | {"sanitize": True})
    assert (kinds(result), result["findings"][0]["line"]) == (["out_of_bounds"], 4), result["summary"]
    assert "Invalid __global__ read" in result["stdout"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_attention_over_8192_keys_is_judged_to_one_percent(server, dtype):
    shapes = {"q": [1, 2, 128, 128], "k": [1, 2, 8192, 128]}
    right, wrong = (
        server.verify(request("flash_attention.py", dtype, fault=each, shapes=shapes)) for each in (0, 0.01)
    )
    assert (right["status"], wrong["status"]) == ("passed", "failed"), (right["summary"], wrong["summary"])


@pytest.mark.parametrize(
    ("name", "dtype", "fields"),
    [
        ("tiled_matmul.py", "float16", {"dtypes": {"out": "float32"}}),
        ("tiled_matmul.py", "float32", {"precision": "tf32"}),
        ("wmma_matmul.cu", "bfloat16", {"strict": True}),
        ("scaled_matmul.py", "float8_e4m3fn", {}),
        ("scaled_matmul.py", "float8_e4m3fn", {"dtypes": {"out": "bfloat16"}}),
    ],
)
def test_tensor_cores_may_truncate_a_long_sum(server, name, dtype, fields):
    spec = {"shapes": {"a": [64, 16385], "b": [16385, 64]}, **fields}
    right, wrong = (server.verify(request(name, dtype, fault=each, **spec)) for each in (0, 1))
    assert (right["status"], wrong["status"]) == ("passed", "failed"), (right["summary"], wrong["summary"])


@pytest.mark.parametrize(
    ("op", "formula"),
    [
        *((name, f"{name}f(v)") for name in ("tanh", "log", "log2", "log10", "exp", "sin", "cos", "tan", "sqrt")),
        ("sigmoid", "1 / (1 + expf(-v))"),
        ("softplus", "v > 20 ? v : log1pf(expf(v))"),
        ("gelu_tanh", "0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)))"),
    ],
)
def test_fast_math_is_allowed_what_it_declares(server, op, formula):
    source = f"""__global__ void kernel(const float *x, float *out) {{
      const int i = blockIdx.x * 256 + threadIdx.x;
      const float v = x[i];
      out[i] = {formula};
    }}"""
    kernel = {"language": "cuda", "source": source, "options": ["--use_fast_math"]}
    result = server.verify({"op": op, "shape": [1 << 20], "kernel": kernel})
    assert result["passed"], result["summary"]
