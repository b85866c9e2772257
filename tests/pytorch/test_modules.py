"""Modules and gradients, against a PyTorch reference."""

import pytest

from tests.pytorch.sources import against, line_of, relu, source
from tests.support import kinds
from tests.support import relu as c_relu

pytestmark = pytest.mark.slow

TASK = """
    class Model(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.linear = nn.Linear(width, width + 1)
            self.norm = nn.BatchNorm1d(width + 1)
        def forward(self, x): return self.norm(self.linear(x))
    width = 24
    def get_inputs(): return [torch.rand(16, width)]
    def get_init_inputs(): return [width]
"""
CANDIDATE = """
    class ModelNew(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.w = nn.Parameter(torch.empty({weight}))
            self.bias = nn.Parameter(torch.empty(width + 1))
            self.gamma = nn.Parameter(torch.ones(1, width + 1))
            self.beta = nn.Parameter(torch.zeros(1, width + 1))
        def forward(self, x):
            assert self.w.is_cuda
            y = x @ self.w.t() + self.bias
            return (y - y.mean(0)) / (y.var(0, unbiased=False) + 1e-5).sqrt() * {gamma} + self.beta
"""
SQUARE = """
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x
        @staticmethod
        def backward(ctx, grad):
            assert grad.is_cuda
            return grad.mul_(ctx.saved_tensors[0]) * torch.full((), {}, device="cuda")
"""


def candidate(weight="width + 1, width", gamma="self.gamma"):
    return against(TASK, CANDIDATE.format(weight=weight, gamma=gamma))


def test_a_task_passes_against_itself(server):
    result = server.verify(against(TASK, TASK))
    assert result["status"] == "passed", result["summary"]


def test_a_tuple_does_not_stand_for_a_tensor(server):
    result = server.verify(against("def reference(x): return -x", "def kernel(x): return (-x,)", shape=[9]))
    assert (kinds(result), "got a tuple" in result["summary"]) == (["mismatch"], True)


def test_a_task_meets_nan_only_when_asked(server):
    task = "Model = nn.ReLU()\ndef get_inputs(): return [torch.rand(9, 33)]"
    request = against(task, "def kernel(x): return torch.fmax(x, x.new_zeros(()))")
    result = server.verify(request)
    assert (result["status"], result["untried"][0]["field"]) == ("passed", "special_values")
    assert kinds(server.verify(request | {"special_values": True})) == ["special_values"]


def test_renamed_parameters_are_matched_and_vary(server):
    result = server.verify(candidate())
    assert result["status"] == "passed", result["summary"]
    assert kinds(server.verify(candidate(gamma="1"))) == ["mismatch"]


def test_parameters_that_do_not_match_are_an_error_with_its_line(server):
    request = candidate(weight="width, width + 1")
    result = server.verify(request)
    assert result["status"] == "error"
    assert "linear.weight [25, 24], and has w [24, 25] instead" in result["summary"]
    assert f"line {line_of(request, '__init__(self')}" in result["summary"]


def module(name, init, forward):
    return f"""
    class {name}(nn.Module):
        def __init__(self):
            super().__init__()
            {init}
        def forward(self, x): return {forward}
    """


def modules(reference, candidate, **fields):
    return against(module("Model", *reference), module("ModelNew", *candidate), shapes={"x": [8, 16]}, **fields)


NORM = ("self.norm = nn.BatchNorm1d(16)", "self.norm(x) * 2")
LINEAR = ("self.fc = nn.Linear(16, 16, bias=False)", "self.fc(x)")


@pytest.mark.parametrize(
    ("reference", "candidate", "fields"),
    [
        (
            NORM,
            (
                "self.beta, self.gamma = (nn.Parameter(torch.full([16], each)) for each in (0.0, 1.0)); "
                "self.register_buffer('two', torch.tensor(2.0))",
                "nn.functional.batch_norm(x, None, None, self.gamma, self.beta, True) * self.two",
            ),
            {},
        ),
        (
            ("self.register_buffer('seen', torch.ones(8, 16).tril())", "x.masked_fill(self.seen == 0, 0)"),
            ("self.register_buffer('hidden', torch.ones(8, 16).triu(1))", "x.masked_fill(self.hidden == 1, 0)"),
            {},
        ),
        (("pass", "x + 1"), ("self.one = nn.Parameter(torch.ones(16))", "x + self.one"), {"dtype": "bfloat16"}),
        (
            LINEAR,
            (LINEAR[0], "torch.utils.checkpoint.checkpoint(self.fc, x, use_reentrant=False)"),
            {"backward": True},
        ),
        (LINEAR, ("self.fc = torch.jit.script(nn.Linear(16, 16, bias=False))", "self.fc(x)"), {}),
        (LINEAR, (LINEAR[0], "setattr(self.fc, 'weight', nn.Parameter(self.fc.weight * 1)) or self.fc(x)"), {}),
        (
            LINEAR,
            (f"{LINEAR[0]}.half()", "self.fc(x.half()).float()"),
            {"precision": "float16", "special_values": False},
        ),
    ],
    ids=["reordered", "another mask", "a parameter of its own", "checkpoint", "scripted", "replaced", "cast"],
)
def test_a_module_may_arrange_its_tensors_as_it_likes(server, reference, candidate, fields):
    result = server.verify(modules(reference, candidate, **fields))
    assert result["status"] == "passed", result["summary"]
    assert ("backward" in [each["field"] for each in result["untried"]]) == ("backward" in fields)


@pytest.mark.parametrize(
    ("init", "forward", "says"),
    [
        (f"{LINEAR[0]}; self.turned = self.fc.weight.t().cuda()", "x @ self.turned", "other tensors don't: turned"),
        (f"{LINEAR[0]}; self.kept = {{}}", "x @ self.kept.setdefault(0, self.fc.weight.t() * 1)", "a copy of one"),
        ("self.w = nn.Parameter(torch.empty(16, 16))", "x @ self.w", "matched by their shapes: fc.weight as w"),
    ],
)
def test_a_stale_or_transposed_parameter_is_hinted_at(server, init, forward, says):
    result = server.verify(modules(LINEAR, (init, forward)))
    assert result["status"] == "failed"
    assert says in " ".join([result["summary"], *result["notes"]])


@pytest.mark.parametrize(
    ("reference", "candidate", "says"),
    [
        ("{'a': x + 1, 'b': x}", "{'a': x + 1, 'c': x}", "the keys a, b, got a, c"),
        ("x.isnan() | (x == x)", "torch.empty_like(x, dtype=torch.bool)", "never written"),
    ],
)
def test_right_values_by_chance_do_not_pass(server, reference, candidate, says):
    result = server.verify(modules(("pass", reference), ("pass", candidate)))
    assert result["status"] == "failed"
    assert says in result["summary"]


def test_gradients_are_verified(server):
    def verified(text):
        return server.verify(against("def reference(x): return x * x", text, shapes={"x": [9, 33]}, backward=True))

    assert verified(SQUARE.format(2.0) + "    kernel = Square.apply")["status"] == "passed"
    assert verified(SQUARE.format(2.01) + "    kernel = Square.apply")["findings"][0]["tensor"] == "x_grad"
    assert "has no gradient" in verified("def kernel(x): return (x * x).detach()")["summary"]


@pytest.mark.parametrize(
    ("forward", "backward", "status"),
    [
        ("ctx.x = x; return x * x", "ctx.x.data.mul_(2 * grad)", "passed"),
        ("out = x * x; ctx.x = x.data.mul_(2); return out", "ctx.x.mul_(grad)", "passed"),
        ("out, ctx.x = x * x, x.clone(); x.data.zero_(); return out", "2 * ctx.x * grad", "failed"),
    ],
)
def test_only_gradients_may_be_written_over_an_input(server, forward, backward, status):
    text = f"""
        class kernel(torch.autograd.Function):
            def forward(ctx, x): {forward}
            def backward(ctx, grad): return {backward}
    """
    fields = {"shapes": {"x": [64, 64]}, "domains": {"x": {"low": -9, "high": 9}}, "backward": True}
    result = server.verify(against("def reference(x): return x * x", text, **fields))
    assert result["status"] == status, result["summary"]
    assert any("writes its gradients over x" in each for each in result["notes"]) == result["passed"]


def test_the_reference_is_the_baseline(server):
    request = against("def reference(x): return x + 1", "def kernel(x): return 1 + x", shape=[64], benchmark=True)
    assert server.post("/verify", json=request).json()["errors"][0]["field"] == "benchmark"  # it imports Triton
    request["kernel"]["source"] = "def kernel(x): return 1 + x"
    result = server.verify(request)
    assert result["device"].startswith("cpu")
    assert result["timing"]["speedup"] == result["timing"]["baseline_ms"] / result["timing"]["median_ms"]


def test_a_baseline_may_be_in_another_language_and_must_be_right(server):
    right, wrong = (relu(f"def kernel(x): return x.{name}()")["kernel"] for name in ("relu", "abs"))
    assert server.verify(c_relu(benchmark=True, baseline=right))["timing"]["speedup"] > 0
    result = server.verify(c_relu(benchmark=True, baseline=wrong))
    assert (result["status"], result["timing"]["speedup"]) == ("passed", None)
    assert "the baseline failed" in result["notes"][0]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"baseline": {"bundled": True}}, "baseline"),
        ({"benchmark": True, "baseline": {"source": "void kernel() {}", "args": ["y"]}}, "baseline.args[0]"),
        ({"benchmark": True, "baseline": {"language": "torch", "source": source(""), "grid": [1]}}, "baseline.grid"),
    ],
)
def test_a_bad_baseline_is_refused(server, fields, field):
    assert server.post("/verify", json=c_relu(**fields)).json()["errors"][0]["field"] == field
