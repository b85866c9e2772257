"""Functions of tensors, with Triton on the virtual GPU."""

import pytest

from tests.pytorch.sources import RELU_KERNEL, against, line_of, relu
from tests.support import kinds

pytestmark = pytest.mark.slow

WRAPPER = "def kernel(x):\n    return launch(x, torch.empty_like(x), x.numel())"
SIDE_STREAM = """
    def kernel(x):
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            out = launch(x, torch.empty_like(x), x.numel())
        {}
        return out
"""
THREAD = """
    import sys, threading
    sys.setswitchinterval(60)  # the new thread gets as far as its first op, however busy the machine is
    def kernel(x):
        out = torch.empty_like(x)
        thread = threading.Thread(target=lambda: torch.maximum(x, torch.zeros(1, device="cuda"), out=out))
        thread.start()
        {}
        return out
"""


def test_a_wrapper_runs_as_if_on_a_gpu_and_its_launches_are_listed(server):
    result = server.verify(
        relu("""
            TABLE = torch.ones(3).cuda()
            def relu(x):
                assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (8, 0)
                assert x.is_cuda and x.device == torch.device("cuda:0") and TABLE.is_cuda and (TABLE * 2).is_cuda
                assert not x.cpu().is_cuda and not (torch.ones(2) + 1).is_cuda and x.is_cuda
                assert torch.ones(2).to(x).is_cuda and torch.tensor([1], device=x.device).is_cuda
                with torch.cuda.device(x.device), torch.device("cuda"):
                    middle = launch(x, torch.empty(x.shape), x.numel())
                return launch(middle, torch.zeros(x.shape, device="cuda"), x.numel())
        """)
    )
    assert result["status"] == "passed", result["summary"]
    assert "virtual GPU" in result["summary"]
    assert result["activity"]["launches"] == [{"name": "_relu", "language": "triton", "count": 2, "configs": []}]
    assert (result["notes"], result["stderr"]) == ([], "")


@pytest.mark.parametrize(
    "text",
    [
        THREAD.format("thread.join()"),
        "torch.set_default_device('cuda')\ndef kernel(x): return torch.maximum(x, torch.zeros(1))",
        "def kernel(x): return torch.clamp(x, min=0, out=x.new_empty(3))",
        "def kernel(x): return torch.vmap(torch.relu)(x.type(torch.cuda.FloatTensor))",
        """
        def kernel(x):
            assert isinstance(x, torch.cuda.FloatTensor) and not isinstance(x.cpu(), torch.cuda.FloatTensor)
            assert torch.cuda.LongTensor([3]).tolist() == [3] and torch.cuda.HalfTensor(3).shape == (3,)
            side, out = torch.Stream(device="cuda"), torch.cuda.FloatTensor(x.size())
            with side:
                torch.maximum(x, torch.cuda.FloatTensor([0]), out=out)
            torch.accelerator.current_stream().wait_stream(side)
            return out
        """,
        """
        def kernel(x):
            across = x.t().double()
            assert across.stride() == across.clone().stride() == torch.zeros_like(across).stride() == x.t().stride()
            return torch.maximum(across.to(x, non_blocking=True).t()[None].contiguous()[0], x.new_zeros(1))
        """,
        """
        def kernel(x):
            out = x[0].relu().clone().resize_(x.shape)
            out[1:] = x[1:].relu()
            return out
        """,
        """
        triton.testing.do_bench(lambda: torch.ones(1, device="cuda"), warmup=0, rep=0)
        def kernel(x):
            with torch.autocast("cuda"), torch.random.fork_rng():
                assert torch.is_autocast_enabled() and torch.get_autocast_dtype("cuda") is torch.float16
            with nn.attention.sdpa_kernel(nn.attention.SDPBackend.EFFICIENT_ATTENTION):
                nn.functional.scaled_dot_product_attention(x, x, x)
            assert torch.accelerator.current_accelerator().type == "cuda" and not torch.is_autocast_enabled()
            return x.relu()
        """,
    ],
)
def test_what_works_on_a_gpu_works_here(server, text):
    result = server.verify(relu(text))
    assert (result["status"], result["notes"]) == ("passed", []), result["summary"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("def kernel(x): return torch.maximum(x, torch.zeros(1))", "maximum mixes tensors of the host and of the GPU"),
        ("def kernel(x): return torch.from_numpy(x.cpu().numpy()).relu()", "returned out on the host"),
        ("def kernel(x):\n    try: torch.cuda.CUDAGraph()\n    except Exception: return x.relu()", "its CUDA graph"),
        ("torch.set_float32_matmul_precision('high')\ndef kernel(x): x.t() @ x; return x.relu()", "TF32"),
        (
            "def kernel(x):\n    try: return launch(x, 'out', 5)\n    except Exception: return x.relu()",
            "_relu failed, so only what ran in its place is verified",
        ),
    ],
)
def test_a_pass_says_what_would_differ_on_a_gpu(server, text, says):
    result = server.verify(relu(text))
    assert result["status"] == "passed", result["summary"]
    [remark] = result["notes"] + result["unchecked"]
    assert says in remark


def test_a_product_that_is_in_tf32_by_default_is_hinted_at(server):
    candidate = """
        @triton.jit
        def _product(x, w, out):
            at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
            tl.store(out + at, tl.dot(tl.load(x + at), tl.load(w + at)))
        def kernel(x, w, bias):
            _product[(1,)](x, w, out := torch.empty_like(x))
            return out + bias
    """
    shapes = {"x": [16, 16], "w": [16, 16], "bias": [16]}
    result = server.verify(against("def reference(x, w, bias): return x @ w + bias", candidate, shapes=shapes))
    assert result["findings"][0]["accepted_with"] == {"precision": "tf32"}
    assert result["notes"][0].startswith("_product multiplies in TF32")


def test_importing_a_package_does_not_count_against_the_timeout(server):
    text = """
        import pathlib, sys
        pathlib.Path("large.py").write_text("import time; time.sleep(3)")
        sys.path.append(".")
        import large
        def kernel(x): return x.relu()
    """
    result = server.verify(relu(text, timeout_s=2.5, device="cpu"))
    assert result["status"] == "passed", result["summary"]


def test_a_kernel_that_only_calls_pytorch_shows(server):
    result = server.verify(relu("def kernel(x): return torch.relu(x.view(-1)).view(x.shape)"))
    assert result["status"] == "passed"
    assert result["activity"] == {"launches": [], "torch_ops": {"aten.relu": 1}}


@pytest.mark.parametrize(
    ("text", "kind", "says"),
    [
        ("def kernel(x): return launch(x, torch.empty_like(x), x.numel() - 3)", "unwritten_output", "last 3"),
        ("def kernel(x): return torch.empty_like(x)", "unwritten_output", "never written"),
        ("def kernel(x): return launch(x, torch.empty_like(x), x.numel() + 1)", "out_of_bounds", "x: read 1 element"),
        ("def kernel(x): return launch(x, x.new_empty(200), x.numel())", "out_of_bounds", "float32[200] tensor from"),
        ("def kernel(x): return launch(x, x, x.numel())", "input_modified", "x: the kernel changed"),
        ("def kernel(x): return launch(x, torch.empty(x.shape), x.numel())", "crash", "cpu tensor?"),
        ("def kernel(x): return x.relu().double()", "mismatch", "expected float32[5, 41], got float64[5, 41]"),
        ("def kernel(x): return x.relu().flatten()", "mismatch", "got float32[205]"),
        ("def kernel(x): x.relu()", "mismatch", "expected it to return 1 tensor (out), got NoneType"),
        ("class Lazy(torch.Tensor): pass\ndef kernel(x): return x.relu().as_subclass(Lazy)", "mismatch", "a Lazy"),
        ("K = {}\ndef kernel(x): return K.setdefault(x.data_ptr(), x.relu())", "nondeterministic", "is state kept?"),
        ("def kernel(x): return x.unsqueeze_(0).relu()[0]", "input_modified", "another shape"),
        ("def kernel(x): return x.new_empty(3).resize_(x.shape)", "unwritten_output", "all 205"),
        (
            "def kernel(x):\n    y = x.new_empty(x.shape); y.reshape = lambda _: x.relu(); return y",
            "unwritten_output",
            "all",
        ),
        (THREAD.format(""), "data_race", "another of its threads"),
        (SIDE_STREAM.format(""), "data_race", "_relu left on a side stream"),
        (
            "def kernel(x):\n    try: return launch(x, x.new_empty(3), 99)\n    except Exception: return x.relu()",
            "out_of_bounds",
            "write",
        ),
    ],
)
def test_a_fault_is_found(server, text, kind, says):
    result = server.verify(relu(text))
    assert (result["status"], kinds(result)[:1]) == ("failed", [kind]), result["summary"]
    assert says in result["summary"]


@pytest.mark.parametrize("wait", ["torch.cuda.current_stream().wait_stream(side)", "side.synchronize()"])
def test_a_side_stream_that_is_waited_for_passes(server, wait):
    assert server.verify(relu(SIDE_STREAM.format(wait)))["status"] == "passed"


def test_a_stray_write_on_the_processor_hits_a_guard_zone(server):
    request = relu(
        """
        import ctypes
        def kernel(x):
            out = torch.zeros_like(x)
            ctypes.memset(out.data_ptr() + out.nbytes, 0, 8)
            return out + x.relu()
        """,
        device="cpu",
    )
    made = line_of(request, "zeros_like")
    assert (
        server.verify(request)["summary"]
        == f"a write 2 elements past the end of the float32[5, 41] tensor from line {made}"
    )


def test_errors_name_their_line(server):
    request = relu("def kernel(x):\n    return x.no_such_method()")
    assert server.verify(request)["findings"][0]["line"] == line_of(request, "no_such_method")
    request = relu(WRAPPER, prelude=RELU_KERNEL.replace("value), mask=at < n", "value)"))
    assert server.verify(request)["findings"][0]["line"] == line_of(request, "tl.store")


def test_an_endless_loop_in_the_wrapper_times_out(server):
    assert kinds(server.verify(relu("def kernel(x):\n    while True: pass", timeout_s=0.5, device="cpu"))) == [
        "timeout"
    ]


def test_an_input_may_be_declared_as_overwritten_or_as_the_output(server):
    spends = relu("def kernel(x): return launch(x, x, x.numel())", kernel={"overwrites": ["x"]})
    in_place = relu("def kernel(x): launch(x, x, x.numel())", kernel={"inplace": {"out": "x"}})
    assert [server.verify(each)["status"] for each in (spends, in_place)] == ["passed", "passed"]


def test_edge_shapes_and_strides_need_no_arguments(server):
    request = relu(WRAPPER, dynamic=True)
    assert server.verify(request)["status"] == "passed"
    request["kernel"]["supports"] = {"strides": True}
    assert server.verify(request)["status"] == "failed"


def test_attrs_go_to_the_parameters_that_name_them(server):
    kernel = {"language": "torch", "source": "def kernel(x, axis): return x.softmax(axis)"}
    assert server.verify({"op": "softmax", "shape": [9, 7], "attrs": {"axis": 0}, "kernel": kernel})["passed"]


def test_a_custom_op_for_cuda_runs(server):
    text = """
        @torch.library.custom_op("mine::relu", mutates_args=(), device_types="cuda")
        def op(x: torch.Tensor) -> torch.Tensor:
            assert x.is_cuda
            return launch(x, torch.empty(x.shape, device="cuda"), x.numel())
        def kernel(x): return op(x)
    """
    result = server.verify(relu(text))
    assert result["status"] == "passed", result["summary"]


AUTOTUNED = """
    @triton.autotune([triton.Config({{"BLOCK": size}}) for size in (64, 32, 128)], key=["n"]{options})
    @triton.jit
    def _relu(x, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(x + at, mask=at < n)
        tl.atomic_add(out + at, tl.where(value < 0, 0, value), mask=at < n)

    def kernel(x):
        out = torch.zeros_like(x)
        _relu[lambda meta: (triton.cdiv(x.numel(), {block}),)](x, out, x.numel())
        return out
"""


def autotuned(options=', reset_to_zero=["out"]', block='meta["BLOCK"]'):
    return relu(AUTOTUNED.format(options=options, block=block), prelude="")


def test_every_autotune_config_is_verified(server):
    result = server.verify(autotuned())
    assert result["status"] == "passed", result["summary"]
    assert (result["activity"]["launches"][0]["count"], result["activity"]["torch_ops"]) == (1, {})
    assert [each.split(",")[0] for each in result["activity"]["launches"][0]["configs"]] == [
        "BLOCK=64",
        "BLOCK=32",
        "BLOCK=128",
    ]
    result = server.verify(autotuned(block="64"))
    assert result["status"] == "failed"
    assert result["summary"].startswith("with _relu's config BLOCK=32,")


def test_tuning_that_spoils_the_first_result_fails(server):
    assert server.verify(autotuned(options=""))["status"] == "failed"


def test_torch_compile_is_said_to_be_unchecked_on_the_virtual_gpu(server):
    result = server.verify(relu("@torch.compile\ndef kernel(x): return x.relu()"))
    assert result["status"] == "passed"
    assert "torch.compile" in result["unchecked"][0]


def test_torch_compile_really_compiles_on_the_processor(server):
    result = server.verify(relu("@torch.compile\ndef kernel(x): return x.relu()", device="cpu"))
    assert result["status"] == "passed", (result["summary"], result["stderr"])
    assert not result["unchecked"]
    assert "aten.relu" not in result["activity"]["torch_ops"]


@pytest.mark.parametrize("device", ["virtual", "cpu"])
def test_other_processes_are_hidden(server, device):
    text = f"def kernel(x): open('/proc/{server.process.pid}/cmdline').read()"
    result = server.verify(relu(text, device=device))
    assert result["status"] == "error"
    assert "sandbox" in result["summary"]
