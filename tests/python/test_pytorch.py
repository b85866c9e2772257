"""PyTorch's callables, and the examples."""

import runpy

import pytest
import torch
import torch.nn.functional as F
import triton.language as tl

import kverify
from tests.python.sending import on_path, remade, run_pytest
from tests.support import ROOT, written
from tests.support import kverify as command

pytestmark = pytest.mark.slow

X = torch.linspace(-2, 2, 24).reshape(3, 8)
HALF, WIDTH = tl.float16, tl.constexpr(8)


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, by):
        ctx.by = by
        return x * by

    @staticmethod
    def backward(ctx, gradient):
        return gradient * abs(ctx.by), None


def layers():
    torch.manual_seed(0)
    made = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 8, bias=False))
    made[2].weight = made[0].weight
    made[1].running_mean += 0.5
    return made.eval()


def test_a_module_keeps_its_state_its_ties_and_its_hooks(monkeypatch):
    module = layers().append(torch.nn.GRU(8, 40))
    module[0].register_forward_hook(lambda _module, _inputs, out: out * 2)
    again, _, _ = remade(module, monkeypatch)
    assert torch.equal(again(X)[0], module(X)[0])
    assert (again[2].weight is again[0].weight, again.training) == (True, False)


def test_a_held_tensor_keeps_its_strides(monkeypatch):
    whole = torch.arange(400.0).reshape(20, 20)
    held = [torch.nn.Parameter(whole.T), whole[::2, 3:6], whole[:, :1].expand(20, 7)]
    for again, own in zip(remade(lambda: held, monkeypatch)[0](), held, strict=True):
        assert (type(again), again.stride(), again.tolist()) == (type(own), own.stride(), own.tolist())


def test_pytorchs_own_callables_and_tritons_values_are_made_again():
    for function in (
        F.gelu,
        torch.tanh,
        torch.Tensor.exp,
        torch.ops.aten.relu.default,
        lambda x: x.to(X.bfloat16().dtype),
    ):
        assert torch.equal(remade(function)[0](X), function(X))
    half, width = remade(lambda: (HALF, WIDTH))[0]()
    assert (half is tl.float16, width.value) == (True, 8)


def test_what_was_compiled_is_compiled_again_with_its_settings():
    def source(value):
        return kverify.prepare(value, op="relu").spec["kernel"]["source"]

    compiled = torch.compile(lambda x: x.relu(), backend="eager", fullgraph=True)
    assert "torch.compile(function, backend='eager', fullgraph=True)" in source(compiled)
    assert "torch.compile(relu, backend='eager', dynamic=True)" in source(
        torch.compile(torch.nn.ReLU(), backend="eager", dynamic=True)
    )
    (module := torch.nn.ReLU()).compile(backend="eager")
    assert "kernel.compile(backend='eager')" in source(module)


def test_a_reference_that_shows_no_library_goes_by_the_kernel(tmp_path):
    (path := tmp_path / "bare.py").write_text("reference = lambda x: x.softmax(-1)\n")
    request = kverify.prepare(torch.nn.Softmax(-1), reference=runpy.run_path(path)["reference"], shape=[3, 5])
    assert request.spec["reference"]["language"] == "torch"


def test_a_custom_op_comes_with_what_was_registered_for_it(served):
    @torch.library.custom_op("kverify_tests::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_autograd(lambda _, gradient: gradient * 2)
    kverify.check(lambda x: torch.ops.kverify_tests.twice(x), reference=lambda x: x + x, inputs=X, backward=True)


def test_an_autograd_function_is_verified_both_ways(served):
    asked = {"reference": lambda x, factor=1.0: x * factor, "inputs": (X.bfloat16().T, -3.0)}
    assert kverify.check(Scaled.apply, **asked).tensors["out"].max == 6
    assert kverify.verify(Scaled.apply, **asked, backward=True).findings[0].tensor == "x_grad"


def test_modules_get_the_references_parameters(served):
    reference, kernel = layers(), layers()
    torch.nn.init.zeros_(kernel[0].bias)
    request = kverify.prepare(kernel, reference=reference, inputs=X)
    assert "files" not in request.spec["reference"]
    assert kverify.check(request).tensors["out"].max == pytest.approx(reference(X).max().item(), rel=1e-5)
    assert not kverify.verify(kernel.append(torch.nn.ReLU()), reference=reference, shape=X.shape)


def test_a_module_takes_nested_inputs(served):
    class Summed(torch.nn.Linear):
        def forward(self, parts, dtype):
            return super().forward(parts[0] + parts[1]).to(dtype)

    kverify.check(Summed(8, 2), reference=Summed(8, 2), inputs=([X, X + 1], torch.float32))


def test_a_reference_may_lie_in_the_projects_own_ops(served, tmp_path):
    files = {"ops/__init__.py": "", "ops/by.py": "BY = 3", "ops/scale.py": "import torch\nfrom .by import BY\n"}
    files["ops/scale.py"] += "def reference(x):\n    return x * BY"
    assert kverify.verify(lambda x: x * 3, reference=written(tmp_path, files) / "ops/scale.py", inputs={"x": X})


def test_a_tasks_classes_bring_its_inputs(served):
    with on_path(ROOT / "examples/task", {}):
        from candidate_wrong import ModelNew
        from task import Model

        result = kverify.verify(ModelNew, reference=Model, sizes={"batch_size": 2})
    assert (result.status, result.shape) == ("failed", [2, 300])


def test_the_pytest_example(served):
    assert "2 passed" in run_pytest(
        ROOT / "examples/pytest", "-c", "/dev/null", "--rootdir=.", "-p", "no:cacheprovider"
    )


def test_the_task_example(served):
    options = {"cwd": ROOT / "examples/task", "env": {"KVERIFY_SERVER": served.url}}
    ended = command("verify", "task.py", "candidate.py", "--size", "batch_size=3", "--dtype", "bfloat16", **options)
    assert (ended.returncode, ended.stdout.split("\n")[0][-17:]) == (0, "bfloat16 [3, 300]"), ended.stdout
    assert "  sizes: batch_size = 3\n  launched: gated (triton)\n  not tried: " in ended.stdout
    assert "1 passed, 1 failed as expected" in command("run", "suite.yaml", **options).stdout
    ended = command("verify", "task.py", "task.py", "--benchmark", "--device", "cpu", **options)
    assert "launched: no kernel of its own\n  PyTorch ops: aten." in ended.stdout
    assert "\n  speed-up: " in ended.stdout
