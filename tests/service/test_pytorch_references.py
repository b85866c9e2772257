"""References in PyTorch and task files, through the running service. The kernels are in NumPy and C."""

import io
import json
import textwrap

import numpy as np
import pytest

from tests.support import kinds

pytestmark = pytest.mark.slow

HEAD = "import torch, torch.nn as nn, torch.nn.functional as F\n"


def pytorch(source, **fields):
    """Its first line is line 2."""
    return {"language": "torch", "source": HEAD + textwrap.dedent(source).lstrip("\n"), **fields}


def numpy(parameters, *lines, **fields):
    body = "".join(f"    {line}\n" for line in lines)
    return {"language": "python", "source": f"import numpy as np\ndef kernel({parameters}):\n{body}", **fields}


def task(forward, inputs="torch.rand(batch_size, width)", init="pass", sizes="batch_size, width = 6, 40"):
    """`forward` is its parameters and its result, which stands at line 7."""
    parameters, result = forward.split(": ", 1)
    return pytorch(f"""
        class Model(nn.Module):
            def __init__(self, width):
                super().__init__()
                {init}
            def forward(self, {parameters}):
                return {result}
        {sizes}
        def get_inputs():
            return [{inputs}]
        def get_init_inputs():
            return [width]
        """)


def verified(server, reference, kernel, **fields):
    return server.verify({"reference": reference, "kernel": kernel, "timeout_s": 120} | fields)


def with_uploads(server, reference, kernel, tensors, **fields):
    np.savez(saved := io.BytesIO(), **tensors)
    spec = json.dumps({"reference": reference, "kernel": kernel} | fields)
    return server.post("/verify", files={"spec": ("spec.json", spec), "inputs": ("a.npz", saved.getvalue())}).json()


def assert_passed(result):
    assert result.get("status") == "passed", result.get("summary", result)


SCALE_IN_C = """#include <stdint.h>
void kernel(const float *x, const float *w, float *out0, int64_t *out1) {
    for (int i = 0; i < 12; i++) { out0[i] = x[i] * w[i %% 4] * %s; out1[i] = x[i] > 0; }
}"""


@pytest.mark.parametrize(("factor", "status"), [("0.5f", "passed"), ("0.501f", "failed")])
def test_a_function_serves_a_kernel_in_c(server, factor, status):
    reference = pytorch("def reference(x, w, factor=1.0): return x * w * factor, (x > 0).long()")
    shapes = {"w": [4], "x": [3, 4]}
    result = verified(server, reference, {"source": SCALE_IN_C % factor}, shapes=shapes, attrs={"factor": 0.5})
    assert result["status"] == status, result["summary"]
    dtypes = {name: each["dtype"] for name, each in result["tensors"].items()}
    assert dtypes == {"x": "float32", "w": "float32", "out0": "float32", "out1": "int64"}


def test_outputs_are_named_by_their_keys_and_fields(server):
    reference = pytorch("reference = lambda x: {'x': -x, 'top': x.max(1), 'none': None, 'half': [x.half()]}")
    result = verified(server, reference, numpy("*_", "pass"), shapes={"x": [3, 4]})
    outputs = {name: each["dtype"] for name, each in result["tensors"].items() if each["role"] == "output"}
    assert outputs == {"x_out": "float32", "top_values": "float32", "top_indices": "int64", "half_0": "float16"}


@pytest.mark.parametrize(
    ("kernel", "status"),
    [
        (pytorch("def kernel(a, b): b.add_(a); torch.mul(b, 2, out=a)"), "passed"),
        (pytorch("def kernel(a, b): a.add_(b).mul_(2)"), "failed"),
        (pytorch("def kernel(a, b): a.add_(b).mul_(2)", overwrites=["total"]), "passed"),
        (
            numpy("x, total, *_", "total += x", "x[...] = 2 * total", inplace={"x_out": "x", "total_out": "total"}),
            "passed",
        ),
    ],
)
def test_what_a_reference_writes_in_place_is_a_result(server, kernel, status):
    reference = pytorch("def reference(x, total): total += x; x.copy_(2 * total)")
    result = verified(server, reference, kernel, shapes={"x": [9], "total": [9]})
    assert result["status"] == status, result["summary"]


NORM = "(x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)"


@pytest.mark.parametrize(
    ("rest", "status"), [("* weight + bias", "passed"), ("+ bias", "failed"), ("* weight", "failed")]
)
def test_a_modules_parameters_vary(server, rest, status):
    kernel = numpy("x, weight, bias, out", "x = x.astype(float)", f"out[...] = {NORM} {rest}")
    reference = pytorch("Model = nn.LayerNorm(40)")
    result = verified(server, reference, kernel, shapes={"input": [6, 40]})
    assert result["status"] == status, result["summary"]
    assert result["trials"][0]["passed"]


def test_attrs_go_to_a_modules_constructor_or_to_its_call(server):
    reference = pytorch("""
        class Model(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.a, self.b = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
                self.b.weight = self.a.weight
                self.register_buffer("mask", (torch.arange(width) % 2).float())
            def forward(self, x, shift):
                return self.b(self.a(x)) * self.mask + shift
        """)
    kernel = numpy("x, w, mask, out", "out[...] = x @ w.T @ w.T * (np.arange(8) % 2) + 2")
    result = verified(server, reference, kernel, shape=[5, 8], attrs={"width": 8, "shift": 2})
    assert_passed(result)
    assert list(result["tensors"]) == ["x", "a_weight", "mask", "out"]


@pytest.mark.parametrize(("gradient", "status"), [("(g * x).sum(0)", "passed"), ("(g * x)[1:].sum(0)", "failed")])
def test_backward(server, gradient, status):
    kernel = numpy("x, w, i, g, out, dx, dw", "out[...] = x * w + i", "dx[...] = g * w", f"dw[...] = {gradient}")
    fields = {"shapes": {"x": [5, 8], "w": [8], "i": [8]}, "dtypes": {"i": "int8"}, "backward": True}
    result = verified(server, pytorch("def reference(x, w, i): return x * w + i"), kernel, **fields)
    assert result["status"] == status, result["summary"]
    assert list(result["tensors"]) == ["x", "w", "i", "out_grad", "out", "x_grad", "w_grad"]
    assert {each["tensor"] for each in result["findings"]} <= {"w_grad"}


def test_a_large_task_is_shrunk_and_listed_with_its_true_shape(server):
    reference = task("x: torch.relu(x)", sizes="batch_size = 1 << 20; width = 393216 * 1024 - 1")
    result = verified(server, reference, numpy("x, out", "out[...] = np.maximum(x, 0)"), dtype="float16")
    assert_passed(result)
    shape = [result["sizes"]["batch_size"], result["sizes"]["width"]]
    assert shape[1] % 2 and f"batch_size = {shape[0]}, width = {shape[1]}" in result["summary"]
    listed = server.get("/results", params={"op": "task:relu", "dtype": "float16"}).json()["items"][0]
    assert (listed["id"], listed["shape"], result["shape"]) == (result["id"], shape, shape)


def test_sizes_chooses_and_derived_sizes_follow(server):
    reference = task("x: -x", "torch.rand(shape).half()", sizes="rows = 1 << 30; width = 2 * rows; shape = (7, width)")
    result = verified(server, reference, numpy("x, out", "out[...] = -x"), sizes={"rows": 5, "shape[0]": 3})
    assert_passed(result)
    assert (result["shape"], result["dtype"], result["sizes"]) == ([3, 10], "float16", {"rows": 5, "shape[0]": 3})


def test_a_tasks_own_inputs_come_first_and_hide_nothing(server):
    result = verified(server, task("x: torch.relu(x)"), numpy("x, out", "out[...] = x"))
    assert [each["passed"] for each in result["trials"]] == [True, False]
    assert result["sizes"] == {}


@pytest.mark.parametrize(
    ("forward", "inputs", "lines"),
    [
        ("x, i: x[:, i]", "torch.rand(6, 40), torch.randint(0, 40, (90,))", ["out[...] = x[:, i]"]),
        ("x, i: x * i", "torch.rand(6, 40), torch.arange(40)", ["out[...] = x * np.arange(40, dtype='f')"]),
        ("x, i: x @ i", "torch.rand(6, 40), torch.rand(40, 40).triu()", ["out[...] = x @ np.triu(i)"]),
        ("x, i: x * i.sqrt()", "torch.rand(6, 40), torch.rand(40)", ["out[...] = x * np.sqrt(abs(i))"]),
        ("x, i: x * i.acos()", "torch.rand(6, 40), torch.rand(40)", ["out[...] = x * np.arccos(i.clip(-1, 1))"]),
    ],
)
def test_a_task_tells_what_its_inputs_may_hold(server, forward, inputs, lines):
    assert_passed(verified(server, task(forward, inputs), numpy("x, i, out", *lines)))


def test_domains_replace_what_a_task_tells(server):
    reference = task("x: x * self.w", "torch.randn(6, 40)", "self.w = nn.Parameter(torch.ones(1))")
    domains = {"x": {"positive": True}, "w": {"given": True}}
    assert_passed(verified(server, reference, numpy("x, w, out", "out[...] = abs(x)"), domains=domains))


def test_edge_shapes_leave_the_parameters_alone(server):
    reference = task("x: self.linear(x)", init="self.linear = nn.Linear(width, 3, bias=False)")
    kernel = numpy("x, w, g, out, dx, dw, *sizes", "out[...], dx[...], dw[...] = x @ w.T, g @ w, g.T @ x")
    result = verified(server, reference, kernel, dynamic=True, backward=True)
    assert_passed(result)
    shapes = [each["shape"] for each in result["trials"]]
    assert [1, 40] in shapes and {width for _, width in shapes} == {40}


def test_uploaded_parameters_are_the_first_trials(server):
    tensors = {"input": np.ones((2, 3), "f"), "weight": np.full((1, 3), 5, "f")}
    kernel = numpy("x, w, out", "out[...] = x @ w.T")
    result = with_uploads(server, pytorch("Model = nn.Linear(3, 1, bias=False)"), kernel, tensors)
    assert_passed(result)
    assert result["tensors"]["out"]["mean"] == 15


def test_inputs_that_only_the_task_can_make_still_vary(server):
    reference = task("x: -x", "torch.rand(8, 8).triu()")
    kept = numpy("x, out, kept=[]", "kept.append(-x)", "out[...] = kept[0]")
    assert verified(server, reference, kept)["status"] == "failed"


def test_uploads_tell_the_domains_of_integers(server):
    reference = pytorch("def reference(x, labels): return F.cross_entropy(x, labels, reduction='none')")
    kernel = numpy(
        "x, labels, out",
        "x = x.astype(float) - x.max(1, keepdims=True)",
        "out[...] = np.where(labels < 0, 0, np.log(np.exp(x).sum(1)) - x[np.arange(6), labels.clip(0)])",
    )
    tensors = {"x": np.ones((6, 9), "f"), "labels": np.array([3, -100, 8, 0, 3, 1])}
    result = with_uploads(server, reference, kernel, tensors, special_values=False)
    assert_passed(result)
    assert result["trials"][0]["name"] == "uploaded" and "only_sentinels" in [each["name"] for each in result["trials"]]


def test_a_task_may_name_cuda(server):
    inputs = "torch.randn(6, 40, device='cuda', generator=torch.Generator('cuda').manual_seed(1)).cuda()"
    forward = "x: x + torch.arange(40, device=x.device) * self.w.to('cuda') * torch.cuda.is_available()"
    reference = task(forward, inputs, "self.w = nn.Parameter(torch.ones(1).cuda())")
    assert_passed(verified(server, reference, {"language": "torch", "source": reference["source"]}))


GPU_MODE = """
    from task import FACTOR
    def ref_kernel(data):
        a, b, output = data
        return a + FACTOR * b
    def generate_input(size, seed):
        generator = torch.Generator(device="cuda").manual_seed(seed)
        a, b = (torch.randn(size, 9, device="cuda", dtype=torch.float16, generator=generator) for _ in "ab")
        return a, b, torch.empty_like(a)
    """


@pytest.mark.parametrize(("alpha", "status"), [(2, "passed"), (1, "failed")])
def test_a_task_in_gpu_modes_form(server, alpha, status):
    reference = pytorch(GPU_MODE, files={"task.py": "FACTOR = 2"})
    kernel = pytorch(f"def custom_kernel(data): return torch.add(*data[:2], alpha={alpha}, out=data[2])")
    result = verified(server, reference, kernel, sizes={"size": 127, "seed": 4242})
    assert (result["status"], result["shape"], result["dtype"]) == (status, [127, 9], "float16"), result["summary"]
    assert verified(server, reference, kernel)["summary"].startswith("sizes: generate_input takes size")


DEFINITION = {
    "source": json.dumps(
        {
            "axes": {"M": {"type": "var"}, "K": {"type": "const", "value": 32}},
            "inputs": {
                "x": {"shape": ["M", "K"], "dtype": "bfloat16"},
                "w": {"shape": ["K"], "dtype": "float32"},
                "eps": {"shape": None, "dtype": "float32"},
            },
            "reference": "import torch\n@torch.no_grad()\ndef run(x, w, eps): return (x * w + eps).to(x.dtype)",
        }
    )
}


def test_a_flashinfer_bench_definition(server):
    kernel = pytorch("def run(x, w, eps): return torch.addcmul(torch.tensor(eps).to(w), x.float(), w).bfloat16()")
    result = verified(server, DEFINITION, kernel, sizes={"M": 7}, attrs={"eps": 0.5})
    assert_passed(result)
    tensors = {name: (each["shape"], each["dtype"]) for name, each in result["tensors"].items()}
    assert tensors == {"x": ([7, 32], "bfloat16"), "w": ([32], "float32"), "out": ([7, 32], "bfloat16")}


def test_a_function_may_build_a_layer_and_replace_its_weights(server):
    reference = pytorch("""
        def reference(x, w):
            layer = nn.Linear(8, 3, bias=False)
            layer.weight = nn.Parameter(w)
            return layer(x)
        """)
    assert_passed(
        verified(server, reference, numpy("x, w, out", "out[...] = x @ w.T"), shapes={"x": [5, 8], "w": [3, 8]})
    )


def test_random_constants_are_the_same_in_every_process(server):
    reference = pytorch("import numpy\nA, b = torch.rand(9), numpy.random.rand()\nreference = lambda x: x * A + b")
    assert_passed(verified(server, reference, reference, shapes={"x": [9]}, device="cpu"))


def test_dropout_runs_in_eval_mode(server):
    reference = task("x: self.drop(x)", init="self.drop = nn.Dropout(0.5)")
    result = verified(server, reference, numpy("x, out", "out[...] = x"))
    assert_passed(result)
    assert any("eval mode" in each for each in result["notes"])


def test_a_module_with_hundreds_of_parameters(server):
    init = "self.biases_with_a_long_name = nn.ParameterList(torch.zeros(2) for _ in range(200))"
    reference = task("x: x + torch.stack([*self.biases_with_a_long_name]).sum(0)", "torch.rand(3, 2)", init)
    result = verified(server, reference, numpy("x, *rest", "rest[-1][...] = x + np.sum(rest[:-1], 0)"))
    assert_passed(result)
    assert len(result["tensors"]) == 33


@pytest.mark.parametrize(
    ("forward", "text", "line"),
    [
        ("x: x + torch.rand_like(x)", "draws random numbers (aten.rand_like)", 7),
        ("x: x + __import__('random').random()", "two results for the same inputs", None),
        ("x: nn.Linear(40, 2)(x)", "draws random numbers (aten.uniform_)", 7),
        ("x: x @ x", "mat1 and mat2 shapes cannot be multiplied", 7),
        ("x: 3", "expected it to return a tensor", None),
        ("x: torch.fft.fft(x)", "out is a tensor of complex64", None),
    ],
)
def test_a_reference_that_fails(server, forward, text, line):
    result = verified(server, task(forward), numpy("x, out", "pass"))
    assert (result["status"], result["reference_line"], kinds(result)) == ("error", line, []), result["summary"]
    assert text in result["summary"]


@pytest.mark.parametrize(
    ("result", "status"),
    [
        # As a sum whose threads add in any order: it varies only while there are several.
        ("x + (torch.get_num_threads() > 1) * __import__('random').random()", "passed"),
        ("x + __import__('random').random()", "error"),
    ],
    ids=["by its threads", "by itself"],
)
def test_a_large_reference_is_random_only_if_it_varies_on_one_thread(server, result, status):
    reference = task(f"x: {result}", "torch.rand(1024, 1025)")
    verdict = verified(server, reference, numpy("x, out", "out[...] = x"))
    assert verdict["status"] == status, verdict["summary"]
    assert ("two results for the same inputs" in verdict["summary"]) == (status == "error")


def test_what_only_running_shows_to_be_wrong(server):
    def summary(reference, **fields):
        return verified(server, reference, numpy("x, out", "pass"), **fields)["summary"]

    lookup = {"shapes": {"x": [4], "i": [40]}, "dtypes": {"i": "int64"}}
    assert "line 2: IndexError" in (text := summary(pytorch("reference = lambda x, i: x[i]"), **lookup))
    assert text.endswith("give domains.i.below, or upload it")
    assert summary(task("x: x.argmax(1)"), backward=True).startswith("backward: no output")
    assert summary(task("x: x"), domains={"y": {"finite": True}}).startswith('domains.y: unknown input "y"')
    assert summary(task("x: x"), sizes={"width[1]": 2}).startswith("sizes.width[1]: unknown size")
    assert "hold 1,099,511,627,776 elements" in summary(task("x: x", "torch.rand(1 << 20, 1 << 20)"))


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"reference": task("x: x"), "sizes": {"batchsize": 2}}, 'did you mean "batch_size"'),
        ({"op": "relu", "shape": [3], "backward": True}, "backward: needs a reference in PyTorch"),
        ({"op": "relu", "shape": [3], "sizes": {"n": 2}}, "sizes: needs a reference in PyTorch"),
        ({"reference": DEFINITION}, "sizes.M: is required"),
        ({"reference": {"source": '{"axes": {}}'}}, "FlashInfer-Bench definition: inputs: Field required"),
        ({"reference": pytorch("def reference(x): return x")}, "shapes.x: is required"),
    ],
)
def test_refusals(server, fields, text):
    response = server.post("/verify", json={"kernel": numpy("x, out", "pass")} | fields)
    assert response.status_code == 422 and text in response.json()["detail"]
