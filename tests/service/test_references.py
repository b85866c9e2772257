"""A request's own reference, through the running service."""

import io
import json
import re
import zipfile

import pytest

from tests.support import ROOT, Server, kinds, kverify, relu

RELU = "np.maximum(x, 0)"
BY_HAND = {
    "softmax": "x, axis: (e := np.exp(x - x.max(axis, keepdims=True))) / e.sum(axis, keepdims=True)",
    "layer_norm": "x, gamma, beta, epsilon: (x - x.mean(-1, keepdims=True))"
    " / np.sqrt(x.var(-1, keepdims=True) + epsilon) * gamma + beta",
    "rms_norm": "x, gamma, epsilon: x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + epsilon) * gamma",
    "matmul": "a, b: a @ b",
    "reduce_sum": "x, axis: x.sum(axis)",
    "reduce_max": "x, axis: np.max(x, axis=axis)",
    "argmax": "x, axis: np.argmax(x, axis)",
    "gelu": "x: 0.5 * x * (1 + scipy.special.erf(x / np.sqrt(2)))",
}
CORPUS = [json.loads(line) for line in (ROOT / "tests/corpus/kernels.jsonl").read_text().splitlines()]


def reference(parameters, *lines):
    """Its body starts at line 3."""
    body = "".join(f"    {line}\n" for line in lines)
    return {"source": f"import numpy as np, scipy.special\ndef reference({parameters}):\n{body}"}


def own(*lines, request=None, **fields):
    return (request or relu()) | {"op": None, "reference": reference("x", *lines), **fields}


def python(source, **kernel):
    return {"language": "python", "source": f"import numpy as np\n{source}", **kernel}


@pytest.mark.parametrize("traceable", [True, False])
@pytest.mark.parametrize("case", [each for each in CORPUS if each["request"]["op"] in BY_HAND], ids=lambda c: c["name"])
def test_the_corpus_gets_the_same_verdicts(server, case, traceable):
    request = case["request"]
    parameters, formula = BY_HAND[request["op"]].split(": ", 1)
    first = parameters.split(",")[0]
    opaque = [] if traceable else [f"{first} = {first}.reshape({first}.shape)"]
    rows = {name: request["shape"][-1:] for name in ("gamma", "beta") if name in parameters}
    written = {"op": None, "reference": reference(parameters, *opaque, f"return {formula}")}
    result = server.verify(request | written | {"shapes": request.get("shapes", rows)})
    assert result["status"] == case["expect"], result["summary"]
    assert not case["findings"] or set(kinds(result)) & set(case["findings"]), result["summary"]


def test_the_example(server):
    names = {"spec": "add_rms_norm.json", "source": "add_rms_norm.c", "reference": "add_rms_norm_reference.py"}
    files = {part: (name, (ROOT / "examples" / name).read_bytes()) for part, name in names.items()}
    result = server.post("/verify", files=files).json()
    assert result["passed"] and "edge shapes" in result["summary"], result
    assert list(result["tensors"]) == ["x", "residual", "gamma", "out", "total"]
    assert server.post(f"/results/{result['id']}/replay").json()["trials"] == result["trials"]


@pytest.mark.parametrize(
    ("lines", "text", "line"),
    [
        (["y = x", "return 1 // 0"], "ZeroDivisionError", 4),
        (["return (x"], "SyntaxError", 3),
        (["while True: x = x"], "did not finish within 5 s", 3),
        (["import ctypes", "ctypes.string_at(0)"], "Segmentation fault", 4),
        (["import os", "os._exit(0)"], "exit code 0", None),
        (["return x, x"], "an array, or a dict", None),
        (["return {'x': x}"], "names of their own", None),
        (["return x[x > 0]"], "change with the values", None),
        (["return np.fft.fft(x).real"], 'no error bound is known for fft; or give a "tolerance"', 3),
        (["return np.ones(1 << 40)"], "MemoryError", 3),
        (["assert not np.isnan(x).any()", f"return {RELU}"], "AssertionError", 3),
        ([f"open({str(ROOT / 'README.md')!r})"], "PermissionError", 3),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_its_faults_are_errors_with_their_line(server, lines, text, line):
    request = own(*lines, timeout_s=1 if "did not finish" in text else 30, shape=None, shapes={"x": [1155]})
    if "x > 0" in lines[0]:
        request["kernel"] = python("def kernel(x, out): out[...] = 0")
    result = server.verify(request)
    assert (result["status"], result["findings"], result["reference_line"]) == ("error", [], line), result["summary"]
    assert text in result["summary"]


def test_a_tolerance_is_the_way_out(server):
    lines = ["return np.vectorize(lambda value: 0.0 if value < 0 else value)(x)"]
    assert "tolerance" in server.verify(own(*lines))["summary"]
    assert server.verify(own(*lines, tolerance={"rtol": 1e-6}))["passed"]
    wrong = relu("for (int i = 0; i < n; i++) out[i] = x[i];")
    assert kinds(server.verify(own(*lines, request=wrong, tolerance={"rtol": 1e-6}))) == ["mismatch"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"op": "relu"}, "op"),
        ({"kernel": None}, "kernel"),
        ({"kernel": relu()["kernel"] | {"options": ["-fplugin=x"]}}, "kernel.options[0]"),
        ({"shape": None}, "shapes.x"),
        ({"shapes": {"y": [3]}}, "shapes.y"),
        ({"attrs": {"alpha": 1}}, "attrs.alpha"),
        ({"domains": {"y": {}}}, "domains.y"),
        ({"domains": {"x": {"low": 2, "high": 1}}}, "domains.x"),
        ({"domains": {"x": {"below": "depth"}}}, "domains.x.below"),
        ({"domains": {"x": {"postive": True}}}, "domains.x.postive"),
        ({"shape": [1 << 40]}, "shape"),
    ],
    ids=str,
)
def test_what_the_api_can_check_is_refused_at_once(server, fields, field):
    reply = server.post("/verify", json=own(f"return {RELU}") | fields)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field), reply.text


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"dtypes": {"y": "int8"}}, "dtypes.y"),
        ({"kernel": relu()["kernel"] | {"args": ["x", "y"]}}, "kernel.args[1]"),
        ({"reference": {"source": "f = 1"}, "shapes": {"x": [1155]}}, "reference.entry"),
    ],
)
def test_the_worker_names_the_field_of_the_rest(server, fields, field):
    result = server.verify(own(f"return {RELU}") | fields)
    assert result["status"] == "error" and field in result["summary"]


def test_domains_bind_the_trials(server):
    request = {
        "reference": reference("table, rows", "return np.sqrt(table[rows])"),
        "shapes": {"rows": [40], "table": [7, 9]},
        "domains": {"table": {"low": 1, "high": 4, "finite": True}, "rows": {"below": ["table", 0]}},
        "dynamic": True,
        "kernel": python(
            "def kernel(table, rows, out):\n"
            "    assert 1 <= table.min() and table.max() <= 4 and rows.min() >= 0\n"
            "    out[...] = np.sqrt(table[rows])",
            args=["table", "rows", "out"],
        ),
    }
    result = server.verify(request)
    assert result["passed"] and "edge shapes" in result["summary"], result["summary"]
    assert result["tensors"]["rows"]["dtype"] == "int64"


def test_a_failure_is_diagnosed_shrunk_and_reproducible(server):
    tailless = relu("for (int i = 0; i < n / 8 * 8; i++) out[i] = x[i] < 0 ? 0 : x[i];", shape=[1024])
    result = server.verify(own(f"return {RELU}", request=tailless, dynamic=True))
    assert (kinds(result), result["smallest_failing"]["shape"]) == (["unwritten_output"], [1])
    archive = zipfile.ZipFile(io.BytesIO(server.get(result["reproducer"]).content))
    assert {"reference.py", "expected.safetensors"} <= set(archive.namelist())
    assert server.verify(json.loads(archive.read("request.json")))["summary"] == result["summary"]


def test_inplace_and_tune(server):
    kernel = python("def kernel(x): x *= FACTOR", args=["x"], inplace={"out": "x"})
    result = server.verify(own("x *= 2", "return x", kernel=kernel, tune={"FACTOR": [3, 2]}))
    assert [each["status"] for each in result["tuning"]["candidates"]] == ["failed", "passed"]


@pytest.mark.parametrize(
    "example", [pytest.param("bias_add.cl", marks=pytest.mark.needs("pocl-opencl-icd")), "bias_add_triton.py"]
)
def test_other_languages(server, example):
    path = ROOT / "examples" / example
    spec = json.loads(path.with_name(f"{path.stem}{'_cl' * (path.suffix == '.cl')}.json").read_text())
    spec |= {"op": None, "reference": reference("x, bias", "return x + bias"), "shapes": {"bias": spec["shape"][1:]}}
    spec["kernel"]["entry"] = re.search(r"(?:void|def) (\w+)\(", path.read_text())[1]
    result = server.post("/verify", files={"spec": json.dumps(spec), "source": (example, path.read_bytes())}).json()
    assert result["passed"], result


def test_a_kernel_that_is_compiled_for_symbolic_shapes(server):
    source = "from tvm import te\ndef kernel(x, w): return te.compute(x.shape, lambda i, j: x[i, j] * w[j])"
    request = {"reference": reference("x, w", "return x * w"), "shapes": {"x": [5, 7], "w": [7]}, "dynamic": True}
    result = server.verify(request | {"kernel": {"language": "tvm", "source": source}})
    assert result["passed"] and "edge shapes" in result["summary"], result["summary"]


def test_in_a_suite(server):
    suite = {
        "defaults": relu() | {"op": None, "reference": {"file": "relu.py"}},
        "matrix": {"shape": [[5], [6, 7]]},
        "files": {"relu.py": "\ufeff" + reference("x", f"return {RELU}")["source"].replace("\n", "\r\n")},
    }
    assert server.post("/suites", json=suite).json()["passed"]


PLUGIN = '''
from ops.declare import op

@op()
def doubled(x):
    """2 x."""
    return 2 * x
'''


@pytest.mark.slow
def test_plugins_and_the_limit_on_what_cannot_be_cut(tmp_path):
    (tmp_path / "team_ops.py").write_text(PLUGIN)
    env = {"PYTHONPATH": f"{ROOT}:{tmp_path}", "KVERIFY_PLUGINS": "team_ops", "KVERIFY_MAX_TENSOR_BYTES": "16MiB"}
    with Server(tmp_path / "data", "--workers", "1", env=env) as server:
        assert server.get("/ops/doubled").json()["formula"] == "2 x."
        assert server.verify(relu("for (int i = 0; i < n; i++) out[i] = x[i] + x[i];", op="doubled"))["passed"]
        assert kinds(server.verify(relu(op="doubled"))) == ["mismatch"]
        assert server.verify(own(f"return {RELU}", shape=[1 << 20]))["passed"]
        whole = server.verify(own(f"return {RELU}.ravel()", shape=[1 << 20]))
        assert whole["status"] == "error" and "the limit is 262,144" in whole["summary"]


@pytest.mark.parametrize(
    ("source", "text"), [(PLUGIN.replace("doubled", "relu"), "team_ops.py:4: ValueError"), ("", "declares no op")]
)
@pytest.mark.slow
def test_a_bad_plugin_stops_the_start(tmp_path, source, text):
    (tmp_path / "team_ops.py").write_text(source)
    env = {"PYTHONPATH": f"{ROOT}:{tmp_path}", "KVERIFY_PLUGINS": "team_ops"}
    ended = kverify("serve", "--port", "0", "--workers", "1", "--data-dir", tmp_path / "data", env=env)
    assert ended.returncode == 2 and "KVERIFY_PLUGINS" in ended.stderr and text in ended.stderr
