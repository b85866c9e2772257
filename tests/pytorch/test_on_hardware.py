"""PyTorch kernels on a real GPU."""

import pytest

from tests.pytorch.sources import against, relu
from tests.pytorch.test_modules import TASK
from tests.pytorch.test_wrappers import SIDE_STREAM, WRAPPER, autotuned
from tests.support import kinds

pytestmark = pytest.mark.gpu


def test_a_wrapper_passes_and_its_launch_is_listed(server):
    result = server.verify(relu(WRAPPER, device="cuda"))
    assert result["status"] == "passed", (result["summary"], result["stderr"])
    assert [each["name"] for each in result["activity"]["launches"]] == ["_relu"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("def kernel(x): return launch(x, torch.empty_like(x), x.numel() - 3)", "unwritten_output"),
        ("def kernel(x): return launch(x, x.new_empty(200), x.numel())", "out_of_bounds"),
        ("def kernel(x): return launch(x, x, x.numel())", "input_modified"),
        (SIDE_STREAM.replace("out = launch", "torch.cuda._sleep(10**9); out = launch").format(""), "data_race"),
    ],
)
def test_a_fault_is_found(server, text, kind):
    assert kinds(server.verify(relu(text, device="cuda")))[:1] == [kind]


def test_every_config_is_verified_and_the_fastest_is_timed(server):
    assert server.verify(autotuned() | {"device": "cuda", "benchmark": True})["timing"]["median_ms"] > 0
    assert server.verify(autotuned(block="64") | {"device": "cuda"})["status"] == "failed"


def test_a_module_is_timed_beside_its_reference(server):
    assert server.verify(against(TASK, TASK, device="cuda", backward=True, benchmark=True))["timing"]["speedup"] > 0


def test_torch_compile_builds_for_the_gpu(server):
    assert server.verify(relu("@torch.compile\ndef kernel(x): return x.relu()", device="cuda"))["passed"]


def test_other_processes_are_hidden(server):
    result = server.verify(relu(f"def kernel(x): open('/proc/{server.process.pid}/cmdline').read()", device="cuda"))
    assert (result["status"], "sandbox" in result["summary"]) == ("error", True)
