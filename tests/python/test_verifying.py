"""`verify` and `check` against a running service."""

import asyncio
import inspect
import json
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import kverify
from app.schemas.kernel import Kernel
from app.schemas.request import VerifyRequest
from kverify.keywords import KernelKeywords, Keywords
from tests.support import HANG, ROOT, eventually

pytestmark = pytest.mark.usefixtures("served")


def relu(x, out):
    out[...] = np.maximum(x, 0)


def lazy_relu(x, out):
    out[:-1] = np.maximum(x[:-1], 0)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


def test_every_field_of_a_request_is_a_keyword():
    assert set(KernelKeywords.__annotations__) == {*Kernel.model_fields, "compile_commands"} - {
        "source",
        "id",
        "bundled",
    }
    own = (
        set(Keywords.__annotations__) - set(KernelKeywords.__annotations__) - {"server", "inputs", "expected", "check"}
    )
    assert own == set(VerifyRequest.model_fields) - {"kernel"}


def test_only_a_pass_is_true_and_only_a_pass_gets_through_check():
    assert kverify.check(relu, op="relu", shape=(33,), dtype=np.float16).dtype == "float16"
    assert not kverify.verify(lazy_relu, op="relu", shape=[33])
    with pytest.raises(AssertionError, match=r"FAILED  relu float32 \[33\]\n.*never written") as raised:
        kverify.check(lazy_relu, op="relu", shape=[33])
    assert pickle.loads(pickle.dumps(raised.value)).result.findings[0].kind == "unwritten_output"
    with pytest.raises(kverify.CheckError, match="INCONCLUSIVE"):
        kverify.check(op="sigmoid", shape=[99], tolerance={"atol": 9})


def test_inputs_are_the_first_trial():
    x, w = np.array([[1, -2, 3]], ml_dtypes.bfloat16), np.array([2, 2, 2], ml_dtypes.bfloat16)
    result = kverify.check(
        lambda a, b, c: a.astype("f4") * b.astype("f4") * c, reference=lambda x, w, by: x * w * by, inputs=(x, w, 0.5)
    )
    assert (result.trials[0].name, result.dtype, result.attrs) == ("uploaded", "bfloat16", {"by": 0.5})
    assert (result.tensors["out"].min, result.tensors["out"].max) == (-2, 3)
    strided = np.arange(12, dtype="f4").reshape(3, 4).T
    result = kverify.check(np.add, op="bias_add", inputs=(strided, strided[0]), expected=strided + strided[0])
    assert result.tensors["out"].max == 19


def test_a_reference_may_hold_arrays_and_take_nested_ones():
    weights = np.linspace(1, 2, 100).astype("f4")

    def mixed(pair, *, flip):
        return (pair[0] - pair[1] if flip else pair[0]) * weights

    inputs = {"pair": (weights, weights[::-1]), "flip": True}
    assert kverify.verify(mixed, reference=mixed, inputs=inputs)
    assert not kverify.verify(lambda pair, flip: pair[0] * weights, reference=mixed, inputs=inputs)


def test_a_result_of_another_shape_is_not_broadcast():
    result = kverify.verify(lambda x: np.zeros(1), reference=lambda x: np.where(x > 0, 0.0, 0.0), shape=[4])
    assert (result.status, "arrays of the shapes [(4,)], got [(1,)]" in result.summary) == ("failed", True)


def test_findings_point_at_the_callers_lines():
    def kernel(x, out):
        relu(x, out)
        out[len(x)] = 0

    result = kverify.verify(kernel, op="relu", shape=[5])
    line = line_of(kernel, "len(x)")
    assert (result.findings[0].file, result.findings[0].line) == (__file__, line)
    assert f"test_verifying.py, line {line}: IndexError" in result.summary

    def reference(x):
        return x[7]

    result = kverify.verify(relu, reference=reference, shape=[5])
    assert (result.status, result.reference_line) == ("error", line_of(reference, "x[7]"))
    assert f"test_verifying.py, line {result.reference_line}" in result.summary


def test_a_path_or_a_text_is_a_kernel_too(tmp_path):
    source, fields = ROOT / "examples/bias_add.c", {"op": "bias_add", "shape": [3, 5]}
    fields["args"] = json.loads((ROOT / "examples/bias_add.json").read_text())["kernel"]["args"]
    (tmp_path / "broken.c").write_text("\nvoid kernel(float *x, float *b, float *out, long n, long m) { absent; }")
    results = kverify.verify_many([source, str(source), source.read_text(), tmp_path / "broken.c"], **fields)
    assert [each.passed for each in results] == [True, True, True, False]
    assert (results[3].findings[0].file, results[3].findings[0].line) == (str(tmp_path / "broken.c"), 2)
    assert kverify.verify("def kernel(x, out):\n    out[...] = abs(x)", op="abs", shape=[4]).language == "python"


def test_the_async_form_runs_several_and_cancels(served):
    async def several():
        calls = [kverify.verify_async(each, op="relu", shape=[7]) for each in (relu, lazy_relu)]
        return await asyncio.gather(*calls, kverify.check_async(kverify.prepare(relu, op="relu", shape=[8])))

    assert list(map(bool, asyncio.run(several()))) == [True, False, True]

    def statuses():
        return [each["status"] for each in served.get("/results?label=test=cancel").json()["items"]]

    async def impatient():
        task = asyncio.ensure_future(kverify.verify_async(**HANG, labels={"test": "cancel"}))
        await asyncio.to_thread(eventually, statuses)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(impatient())
    assert eventually(lambda: statuses() == ["cancelled"])


@pytest.mark.parametrize(
    ("kernel", "keywords", "words"),
    [
        (relu, {"op": "rel", "shape": [1]}, 'op: unknown op "rel"; did you mean'),
        (relu, {"op": "relu", "shap": [1]}, 'did you mean "shape"'),
        (relu, {"op": "relu", "shape": [1], "attrs": {"a": object()}}, "attrs: expected numbers, text"),
        (relu, {"op": "relu", "inputs": 3}, "inputs: expected a tensor"),
        (relu, {"op": "relu", "inputs": np.ones(3, complex)}, "expected real numbers or bools, got complex128"),
        (relu, {"reference": lambda x, w: x, "shape": [1]}, "shapes.w: is required"),
        (None, {"op": "relu", "shape": [1]}, "kernel: is None"),
        (
            relu,
            {"op": "relu", "inputs": {"x": np.ones(3), "top": np.inf}},
            "inputs.top: expected a tensor, or a finite",
        ),
        (relu, {"op": "relu", "shape": [1], "check": relu}, "check: needs a function as `reference`"),
        ("absent.c", {"op": "relu"}, "kernel.file: can't read"),
        (7, {"op": "relu"}, "kernel: expected a function, a module, a path or a source, got 7"),
    ],
)
def test_bad_input_is_named(kernel, keywords, words):
    with pytest.raises(kverify.RequestError) as raised:
        kverify.verify(kernel, **keywords)
    assert words in str(raised.value)


def test_the_import_loads_nothing_and_a_call_needs_neither_linux_nor_our_other_packages():
    script = """
import sys
import kverify
assert [name for name in sys.modules if name.startswith(("kverify.", "pydantic", "httpx"))] == []
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "termios", "numpy", "torch", "app", "ops"]))
def kernel(x, out):
    out[...] = abs(x)
kverify.check(kernel, op="abs", shape=[4])
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_a_function_may_check_what_has_many_right_answers():
    def is_permutation(x, out):
        assert (np.sort(out) == np.sort(x)).all()

    asked = {"reference": lambda x: x + 0, "check": is_permutation, "shape": [6], "special_values": False}
    assert kverify.verify(lambda x: x[::-1], **asked)
    result, line = kverify.verify(lambda x: x[[0, 0, 1, 2, 3, 4]], **asked), line_of(is_permutation, "assert")
    assert (result.status, result.findings[0].file, result.findings[0].line) == ("failed", __file__, line)
    assert f"test_verifying.py, line {line}: assert" in result.summary


def test_a_baselines_fault_is_placed_in_the_callers_file():
    def broken(x, out):
        raise ValueError

    notes = kverify.check(relu, op="relu", shape=[5], baseline=broken, benchmark=True).notes
    assert f"test_verifying.py, line {line_of(broken, 'raise')}: ValueError" in " ".join(notes)


def test_the_text_says_what_a_device_could_not_check_and_in_which_file_a_fault_lies():
    result = kverify.verify(lazy_relu, op="relu", shape=[33])
    result.unchecked, result.findings[0].file, result.findings[0].line = ["stray reads"], "lib/rows.h", 7
    assert "  unwritten_output in lib/rows.h, line 7\n  not checked on this device: stray reads\n" in str(result)
