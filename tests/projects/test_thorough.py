"""What a pass lists as untried, and `thorough`."""

import io
import json
import zipfile

import pytest

from app.planning.admission import admit
from app.planning.plan import make_plan
from app.planning.thorough import widened
from app.planning.variations import edge_cases
from app.schemas.request import VerifyRequest
from app.settings import Settings
from tests.support import RELU, kinds, relu

ROWS, WIDTH, SIZE = "int64:x.shape[0]", "int64:x.shape[1]", "int64:x.size"


def edge_shapes(op, args, shape=(4, 64), **kernel):
    tensors = ["x", "bias", "out"] if op == "bias_add" else ["x", "out"]
    kernel = {"source": "...", "args": [*tensors, *args], **kernel}
    plan = widened(make_plan(admit(VerifyRequest(op=op, shape=shape, kernel=kernel, thorough=True), Settings())))
    return [each.shapes["x"] for each in edge_cases(plan)] if plan.request.dynamic else []


@pytest.mark.parametrize(
    ("op", "args", "kernel", "changing"),
    [
        ("softmax", [], {}, []),
        ("softmax", [ROWS], {}, [0]),
        ("softmax", ["int64:out.shape[-1] * 4"], {}, [1]),
        ("softmax", [SIZE], {}, [0]),
        ("softmax", [SIZE, WIDTH], {}, [0, 1]),
        ("softmax", ["int64:x.size // x.shape[1]", WIDTH], {}, [0, 1]),
        ("softmax", ["int64:cdiv(x.size, 8)", "int64:x.strides[0]"], {}, []),
        ("softmax", [ROWS, WIDTH, "int64:64"], {}, [0]),
        ("softmax", [ROWS, WIDTH], {"defines": {"N": "=x.shape[0]"}}, [1]),
        ("softmax", [ROWS, WIDTH], {"language": "cuda", "grid": ["x.shape[0]"], "block": ["x.shape[1]"]}, [0]),
        ("softmax", [WIDTH], {"language": "cuda", "grid": ["x.shape[0]"]}, [0, 1]),
        ("softmax", [], {"language": "python"}, [0, 1]),
        ("softmax", [ROWS, "int:0 if 1 else no.strides[0]"], {}, [0]),
        ("relu", [SIZE], {}, [0, 1]),
        ("bias_add", [SIZE], {}, [0]),
        ("bias_add", [SIZE, "int64:bias.size"], {}, [0, 1]),
        ("triangle", [SIZE], {}, []),
    ],
)
def test_only_the_sizes_that_a_kernel_is_told_change(op, args, kernel, changing):
    shapes = edge_shapes(op, args, **kernel)
    assert [axis for axis, size in enumerate((4, 64)) if {each[axis] for each in shapes} - {size}] == changing


def test_sizes_keep_to_what_the_launch_can_cover():
    assert {each[0] % 4 for each in edge_shapes("relu", ["int64:x.size // 4"], [64])} == {0}
    assert {each[0] % 32 for each in edge_shapes("relu", [SIZE], [64], language="cuda", grid=["x.size // 32"])} == {0}
    assert max(edge_shapes("relu", [SIZE], [64], language="cuda", grid=[1])) < (64,)
    assert {each[0] for each in edge_shapes("softmax", [SIZE], [1, 64])} <= {1}


def test_a_triton_row_outgrows_its_tile_only_if_there_is_a_loop():
    kernel = {"language": "triton", "grid": ["x.shape[0]"], "defines": {"BLOCK": 128, "num_warps": 4}}
    widest = [
        max(each[1] for each in edge_shapes("softmax", [WIDTH], source=source, **kernel))
        for source in ("def k():\n    pass", "def k():\n    for at in range(n): pass")
    ]
    assert widest[0] == 128 and widest[1] > 1024


def strided(x_row, out_row, before="", **fields):
    source = f"""#include <assert.h>
    void kernel(float *x, float *out, long rows, long n, long step) {{ {before}
      for (long r = 0; r < rows; r++)
        for (long i = 0; i < n; i++) out[{out_row} + i] = x[{x_row} + i] < 0 ? 0 : x[{x_row} + i];
    }}"""
    kernel = {"source": source, "args": ["x", "out", ROWS, WIDTH, "int64:x.strides[0]"]}
    kernel["supports"] = {"at_most": {"x.size": 200}}
    return {"op": "relu", "shape": [4, 16], "kernel": kernel, **fields}


def test_a_pass_lists_what_applies_and_was_not_tried(server):
    def fields(request):
        return [each["field"] for each in server.verify(request)["untried"]]

    assert fields(strided("r * n", "r * n")) == ["dynamic", *["kernel.supports.strides"] * 2, "sanitize"]
    assert fields(relu(shape=[1, 9], sanitize=True)) == ["thorough"]
    assert fields(relu(dynamic=True, kernel={"supports": {"at_most": {"x.size": 1155}}})) == ["sanitize"]
    assert fields(relu(kernel={"args": ["x", "out", "int64:1155"]})) == ["sanitize"]
    assert fields(relu("")) == []


def test_thorough_passes_a_right_kernel_and_leaves_nothing_untried(server):
    result = server.verify(strided("r * step", "r * n", thorough=True))
    assert result["passed"] and "edge shapes" in result["summary"] and not result["untried"]
    assert any("32-bit" in each["name"] for each in result["trials"])
    assert result["notes"] == ["AddressSanitizer and UndefinedBehaviorSanitizer found nothing"]


@pytest.mark.parametrize(
    ("request_", "where"),
    [
        (strided("r * n", "r * n"), "padded"),
        (strided("(int)(r * step)", "r * n"), "32-bit"),
        (strided("(int)(r * step)", "(int)(r * step)"), "32-bit"),
        (relu(f"n -= n % 4; {RELU}", shape=[64]), "typical"),
        (relu(f"volatile int big = 1 << 30; big *= 4; {RELU}", kernel={"supports": {"fixed": ["x.size"]}}), "typical"),
    ],
)
def test_thorough_finds_what_a_plain_request_does_not(server, request_, where):
    assert server.verify(request_)["passed"]
    result = server.verify(request_ | {"thorough": True})
    assert result["status"] == "failed" and where in result["findings"][0]["trial"]
    packed = zipfile.ZipFile(io.BytesIO(server.get(f"/results/{result['id']}/reproducer").content))
    assert kinds(server.verify(json.loads(packed.read("request.json")))) == kinds(result)


def test_one_stride_may_stand_for_two_tensors(server):
    result = server.verify(strided("r * step", "r * step", thorough=True))
    assert result["passed"] and "out was given the strides of x" in " ".join(result["notes"])


def test_a_kernel_may_refuse_what_only_thorough_asks(server):
    request = strided("r * n", "r * n", "assert(n % 2 == 0 && step == n);")
    result = server.verify(request | {"thorough": True})
    assert result["passed"] and " ".join(result["notes"]).count("the kernel refused") == 2
    assert kinds(server.verify(request | {"dynamic": True})) == ["crash"]


def test_a_launch_that_the_device_cannot_run_stays_untried(server):
    source = """__global__ void run(float *x, float *out, int n) {
      for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = x[i] < 0 ? 0 : x[i];
    }"""
    # More shared memory than the virtual GPU has, but not than a newer one.
    kernel = {"language": "cuda", "source": source, "grid": [1], "shared_bytes": "200000 if x.size == 2 else 0"}
    result = server.verify(relu(shape=[9], kernel=kernel, thorough=True, device="virtual"))
    assert result["passed"] and [each["what"].split(" that ")[0] for each in result["untried"]] == ["1 edge shape"]


def test_thorough_refuses_nothing(server):
    python = {"language": "python", "source": "def run(x, out):\n    out[...] = x.clip(0)"}
    for request in ({"kernel": python}, {}):
        result = server.verify({"op": "relu", "shape": [9], "thorough": True, **request})
        assert result["passed"] and not result["untried"]
