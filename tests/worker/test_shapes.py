"""`dynamic` and `supports`."""

import pytest

from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.diagnosis.explain import diagnose
from app.worker.in_process import verify_in_process
from tests.support import HEADERS, RELU, kinds, relu

GROUPS_OF_8 = RELU.replace("i < n", "i < n / 8 * 8")


def edge_shapes(result):
    return [tuple(trial["shape"]) for trial in result["trials"] if trial["name"].startswith("edge_shape")]


def test_default_args_end_with_the_dimensions_and_block_dim(server):
    source = f"""{HEADERS} void relu(float *x, float *out, int64_t rows, int64_t columns, int64_t block_dim) {{
      int64_t n = rows * columns;
      if (block_dim != fmin(32, ceil(n / 8192.0 + 1))) abort();
      {RELU} }}"""
    result = server.verify({"op": "relu", "shape": [40, 1000], "dynamic": True, "kernel": {"source": source}})
    assert result["passed"], result["summary"]
    for sizes in zip(*edge_shapes(result), strict=True):
        assert {1, 13, 31, 33, 127, 129} <= set(sizes)
    assert (1, 1) in edge_shapes(result)


def test_only_a_dynamic_kernel_meets_other_shapes(server):
    assert server.verify(relu(GROUPS_OF_8, shape=[1024]))["passed"]
    result = server.verify(relu(GROUPS_OF_8, shape=[1024], dynamic=True))
    assert (kinds(result), result["smallest_failing"]["shape"]) == (["unwritten_output"], [1])


@pytest.mark.parametrize(("fails_from", "smallest"), [(37, [37]), (257, [257])])
def test_a_failure_is_shrunk(server, fails_from, smallest):
    request = relu(f"{RELU} if (n >= {fails_from}) out[n - 1] = -1;", shape=[5000], dynamic=True)
    assert server.verify(request)["smallest_failing"]["shape"] == smallest


def test_only_the_first_and_the_smallest_failure_are_diagnosed(tmp_path, monkeypatch):
    shapes = []

    def noted(launcher, failure, *others, **named):
        shapes.append(failure.setup.case.shapes["x"])
        return diagnose(launcher, failure, *others, **named)

    monkeypatch.setattr("app.worker.job.diagnose", noted)
    request = relu(f"{RELU} if (n >= 6) out[n - 1] = -1;", shape=[50], dynamic=True)
    result = verify_in_process(VerifyRequest(**request), Settings(data_dir=tmp_path))
    assert shapes == [(50,), (6,)]
    assert "1 of 6 elements is wrong" in result.smallest_failing.summary


def test_a_smallest_failure_that_does_not_recur_says_so(server):
    body = f"static int seen; {RELU} if (n == 50 || (n == 1 && !seen++)) out[0] = -1;"
    smallest = server.verify(relu(body, shape=[50], dynamic=True))["smallest_failing"]
    assert smallest["shape"] == [1]
    assert "not when it was launched again" in smallest["summary"]


@pytest.mark.parametrize(
    ("kernel", "holds"),
    [
        ({"supports": {"multiple_of": {"x.size": 8}}}, lambda rows, columns: rows * columns % 8 == 0),
        ({"supports": {"multiple_of": {"x.shape[1]": 8}}}, lambda rows, columns: columns % 8 == 0),
        (
            {"supports": {"fixed": ["x.shape[1]"], "at_most": {"x.shape[0]": 99}}},
            lambda rows, columns: columns == 16 and rows < 99,
        ),
        ({"defines": {"COLUMNS": "=x.shape[1]"}}, lambda rows, columns: columns == 16),
    ],
)
def test_a_kernel_is_tested_on_what_it_claims_and_nothing_else(server, kernel, holds):
    result = server.verify(relu(GROUPS_OF_8, shape=[6, 16], dynamic=True, kernel=kernel))
    assert result["passed"], result["summary"]
    assert len(edge_shapes(result)) > 10
    assert all(holds(*shape) for shape in edge_shapes(result))


def test_empty_tensors_come_only_when_claimed(server):
    body = "int64_t i = 0; do out[i] = x[i] < 0 ? 0 : x[i]; while (++i < n);"
    assert server.verify(relu(body, dynamic=True))["passed"]
    result = server.verify(relu(body, dynamic=True, kernel={"supports": {"empty": True}}))
    assert (kinds(result), result["smallest_failing"]["shape"]) == (["out_of_bounds"], [0])


@pytest.mark.parametrize(
    ("claimed", "checked", "passes"), [(64, 64, True), (256, 256, True), (16, 16, True), (16, 32, False)]
)
def test_pointers_are_aligned_as_claimed_and_no_better(server, claimed, checked, passes):
    body = f"if ((uintptr_t)out % {checked}) abort(); {RELU}"
    assert server.verify(relu(body, kernel={"supports": {"alignment": claimed}}))["passed"] is passes


@pytest.mark.parametrize(("column_step", "passes"), [("xc", True), ("1", False)])
def test_claimed_strides_are_tried(server, column_step, passes):
    source = f"""{HEADERS} void relu(float *x, float *out, long rows, long columns, long xr, long xc, long pitch) {{
      for (long r = 0; r < rows; r++) for (long c = 0; c < columns; c++) {{
        float v = x[r * xr + c * {column_step}]; out[r * pitch + c] = v < 0 ? 0 : v; }} }}"""
    sizes = ["x.shape[0]", "x.shape[1]", "x.strides[0]", "x.strides[1]", "out.strides[0]"]
    kernel = {
        "source": source,
        "args": ["x", "out", *(f"int64:{each}" for each in sizes)],
        "supports": {"strides": True},
    }
    result = server.verify({"op": "relu", "shape": [7, 9], "kernel": kernel})
    assert result["passed"] is passes
    assert not passes or {"typical, x transposed", "typical, out padded"} <= {each["name"] for each in result["trials"]}


def pitched_copy(offset_type, shape, *, stride_type="int32", **supports):
    source = f"""{HEADERS} void relu(float *x, float *out, long rows, long columns, long xr, long pitch) {{
      for (long r = 0; r < rows; r++) for (long c = 0; c < columns; c++) {{
        float v = x[({offset_type})(r * xr) + c]; out[r * pitch + c] = v < 0 ? 0 : v; }} }}"""
    strides = [f"{stride_type}:{name}.strides[-2]" for name in ("x", "out")]
    args = ["x", "out", "int64:x.shape[-2]", "int64:x.shape[-1]", *strides]
    return {"op": "relu", "shape": shape, "kernel": {"source": source, "args": args, "supports": supports}}


@pytest.mark.parametrize("shape", [[4, 9], [1, 7, 2000], [10_000, 3]], ids=str)
@pytest.mark.parametrize("offset_type", ["int64_t", "int32_t", "uint32_t"])
def test_claimed_strides_reach_past_32_bit_offsets(server, offset_type, shape):
    result = server.verify(pitched_copy(offset_type, shape, strides=True))
    assert result["passed"] is (offset_type == "int64_t")
    assert any("past 32-bit offsets" in each["name"] for each in result["trials"])
    assert result["passed"] or "does a 32-bit offset wrap?" in result["summary"]


def test_a_huge_stride_is_one_that_the_kernel_can_be_told_and_claims(server):
    assert not server.verify(pitched_copy("int32_t", [3, 9], strides=True))["passed"]
    assert not server.verify(pitched_copy("int32_t", [2, 9], stride_type="int64", strides=True))["passed"]
    assert server.verify(pitched_copy("int32_t", [2, 9], strides=True))["passed"]
    assert server.verify(pitched_copy("int32_t", [7, 9], strides=True, at_most={"x.strides[0]": 4096}))["passed"]


@pytest.mark.slow
def test_huge_strides_work_at_edge_shapes_and_under_sanitizers(server):
    request = pitched_copy("int64_t", [7, 9], strides=True) | {"dynamic": True, "sanitize": True}
    assert (result := server.verify(request))["passed"], result["summary"]
