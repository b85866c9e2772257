"""A task file's sizes: reading them, replacing them, and the rule that shrinks them."""

import sys

import pytest

from app.references.pytorch.reference import task_sizes
from app.references.source import Source
from ops.own import task_file
from ops.own.description import Budget

SIZES = """\ufeffname = "é"; rows = 1024 * 2  # the batch\r
height = width = 2**5
a, b = 3, 0.5
shape: tuple = (rows,
    7)
layers = [64] * 2
area = height * width
def f(): rows = 1
"""


def test_the_sizes_that_are_written_out():
    expected = {"rows": 2048, "height": 32, "width": 32, "a": 3, "shape[1]": 7, "layers[0]": 64, "layers[1]": 64}
    assert task_file.written_sizes(SIZES) == expected


def test_derived_sizes_follow_and_no_line_moves():
    text = task_file.with_sizes(SIZES, {"rows": 5, "width": 3, "shape[1]": 2, "layers[1]": 9, "absent": 1})
    exec(text, found := {})
    assert [found[name] for name in ("shape", "area", "layers")] == [(5, 2), 96, [64, 9]]
    assert found["f"].__code__.co_firstlineno == 8 and "absent" not in found


def shrunk(sizes, layer, shape, chosen=None):
    """All of the task's sizes afterwards."""
    text = (
        f"import torch\nfrom torch import nn\n{sizes}\nModel = {layer}\ndef get_inputs(): return [torch.rand({shape})]"
    )
    found = task_sizes(Source("torch", text, "Model", {}), chosen or {}, Budget(1 << 20, 16), Budget(1 << 26, 1024))
    del sys.modules["reference"]
    return task_file.written_sizes(text) | found


def test_a_small_task_keeps_its_sizes():
    assert shrunk("m, n = 100, 300", "nn.ReLU()", "m, n") == {"m": 100, "n": 300}


def test_proportions_and_powers_of_two_are_kept():
    assert shrunk("m, k, n = 2048, 8192, 4096", "nn.Linear(k, n)", "m, k") == {"m": 64, "k": 256, "n": 128}


def test_ragged_and_distinct_sizes_stay_so():
    m, n, k = shrunk("m, n, k = 1 << 20, (1 << 20) - 1, 1 << 20", "nn.ReLU()", "m, n, k").values()
    assert m == k == n + 1 and m % 16 == 0 and 1 << 16 < m * n * k <= 1 << 19


def test_settings_and_what_must_divide_are_kept():
    sizes = "batch_size, channels, groups, side, kernel_size, limit = 128, 192, 3, 512, 11, 1000"
    layer = "nn.Sequential(nn.Conv2d(channels, channels, kernel_size, groups=groups), nn.Hardtanh(0, limit))"
    found = shrunk(sizes, layer, "batch_size, channels, side, side")
    assert (found["kernel_size"], found["limit"], found["channels"] % 3) == (11, 1000, 0)
    assert found["batch_size"] == 2 and 11 < found["side"] < 64 and found["channels"] < 64


def test_whole_tiles_are_kept_before_the_batch():
    sizes, layer = "batch_size, heads, rows, width = 32, 12, 64, 32", "lambda x: (x @ x.mT).softmax(-1) @ x"
    found = shrunk(sizes, layer, "batch_size, heads, rows, width")
    assert (found["rows"], found["width"]) == (64, 32)


def test_no_axis_collapses():
    layer = "nn.Sequential(nn.Conv2d(3, 4096, 1), nn.AvgPool2d(64))"
    assert shrunk("side = 4096", layer, "2, 3, side, side") == {"side": 128}


def test_a_batch_that_has_to_equal_another_size():
    batch, width = shrunk("batch_size = width = 32768", "lambda x: x + x.T", "batch_size, width").values()
    assert batch == width <= 1024


def test_a_task_that_needs_values_still_shrinks():
    assert shrunk("n = 1 << 40", "lambda x: x[x > 0.5].sum()", "n")["n"] <= 1 << 20


@pytest.mark.parametrize(("width", "is_kept"), [(1 << 22, True), (1 << 32, False)])
def test_beside_a_chosen_size_others_stay_if_they_can(width, is_kept):
    found = shrunk(f"rows, width = 4096, {width}", "nn.ReLU()", "rows, width", {"rows": 3})
    assert (found["rows"], found["width"] == width) == (3, is_kept)
