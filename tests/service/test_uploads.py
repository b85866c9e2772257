"""A request's own tensors, through the running service."""

import hashlib
import io
import json
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save

from app.planning.tensor_files import TensorFile
from app.planning.upload_intake import request_with_uploads
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.in_process import verify_in_process
from ops import SpecError
from tests.support import RELU, kinds, relu

X = np.linspace(-3, 3, 35, dtype=np.float32).reshape(5, 7)
HIGH = np.array([1, 1 << 63, (1 << 63) + 5, (1 << 64) - 1], np.uint64)
OUT = np.maximum(X, 0)
SPEC = {name: value for name, value in relu().items() if name != "shape"}
OWN = SPEC | {"op": None, "reference": {"source": "def reference(x): return {'out': x.clip(0)}"}}


def saved(write, *arrays, **named):
    write(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def zipped(name, content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr(name, content)
    return file.getvalue()


def post(server, spec, inputs, expected=None):
    """Each is a file's content, or contents by file name."""
    parts = [("spec", (None, json.dumps(spec)))]
    for part, files in {"inputs": inputs, "expected": expected}.items():
        parts += [(part, each) for each in (files if isinstance(files, dict) else {"file": files}).items() if files]
    return server.post("/verify", files=parts)


@pytest.mark.parametrize("spec", [SPEC, OWN], ids=["op", "reference"])
def test_every_format_gives_the_same_request(server, spec):
    files = [
        save({"x": X}),
        saved(np.savez, x=X),
        saved(np.savez_compressed, x=X),
        {"x.npy": saved(np.save, X)},
        {"My Activations.NPY": saved(np.save, np.asfortranarray(X).astype(">f4"))},
    ]
    results = [post(server, spec, each, {"golden.npy": saved(np.save, OUT)}).json() for each in files]
    assert all(each.get("passed") for each in results), results
    assert len({each["seed"] for each in results}) == 1
    result = results[0]
    assert [each["name"] for each in result["trials"][:2]] == ["uploaded", "typical"]
    assert (result["shape"], result["tensors"]["x"]["max"]) == ([5, 7], 3)
    ids = VerifyRequest.model_validate(server.get(f"/results/{result['id']}/request").json()).upload_ids
    assert [hashlib.sha256((server.data_dir / "uploads" / each).read_bytes()).hexdigest() for each in ids] == ids
    assert len(ids) == 2
    assert server.post(f"/results/{result['id']}/replay").json()["trials"] == result["trials"]


def test_a_fault_that_only_the_uploaded_values_show(server):
    request = relu(RELU + "if (x[0] == 1234.5f) out[0] = 0;", shape=[5, 7], dynamic=True)
    assert server.verify(request)["passed"]
    result = post(server, request, save({"x": np.full_like(X, 1234.5)})).json()
    assert (kinds(result), result["findings"][0]["trial"]) == (["mismatch"], "uploaded")
    assert result["smallest_failing"]["shape"] == [5, 7]


def test_inputs_that_are_left_out_are_generated(server):
    result = post(server, {"op": "bias_add", "shape": [5, 7]}, save({"bias": np.full(7, 9, np.float32)})).json()
    assert result["passed"] and result["tensors"]["bias"]["mean"] == 9 and result["tensors"]["x"]["std"] > 0.5


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.float16, np.int8, bool])
def test_dtypes_come_from_the_file(server, dtype):
    spec = {
        "reference": {"source": "def reference(x): return x.T"},
        "kernel": {"language": "python", "source": "def kernel(x, out): out[...] = x.T"},
    }
    x, name = X.astype(dtype), np.dtype(dtype).name
    result = post(server, spec, save({"x": x}), save({"out": x.T.copy()})).json()
    assert result["passed"] and result["tensors"]["out"]["dtype"] == name, result
    assert post(server, spec | {"dtype": name}, saved(np.savez, x=x)).json()["passed"]


def test_what_golden_outputs_are_compared_under(server):
    inputs, other = save({"x": X}), save({"out": OUT + np.float32(0.5)})
    disagreeing = post(server, SPEC, inputs, other).json()
    assert disagreeing["status"] == "error" and disagreeing["summary"].startswith("expected.out: 35 of 35")
    for spec in (SPEC, OWN, SPEC | {"op": None}):
        tolerant = spec | {"tolerance": {"atol": 1e-6, "rtol": 1e-6}}
        assert post(server, tolerant, inputs, save({"out": OUT.astype(np.float64)})).json()["passed"]
        result = post(server, tolerant, inputs, other).json()
        assert (kinds(result), result["findings"][0]["what"]) == (["mismatch"], "off by -0.5"), result


HUGE = saved(np.lib.format.write_array_header_1_0, {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)})
REFUSED = {
    "shape": (SPEC | {"shape": [7, 5]}, save({"x": X}), None, "inputs.x: expected shape [7, 5], got [5, 7]"),
    "dtype": (SPEC | {"dtype": "half"}, save({"x": X}), None, "inputs.x: expected float16, got float32"),
    "name": (SPEC, save({"y": X}), None, "inputs.y: unknown input"),
    "own name": (OWN, save({"y": X}), None, "inputs.y: unknown parameter"),
    "output name": (SPEC, save({"x": X}), save({"y": X}), "expected.y: unknown output"),
    "output shape": (SPEC, save({"x": X}), save({"out": X[0]}), "expected.out: expected shape"),
    "output dtype": (SPEC, save({"x": X}), save({"out": X.astype(np.float16)}), "expected float32 or wider"),
    "no inputs": (SPEC, None, save({"out": X}), "inputs: is required"),
    "some inputs": ({"op": "bias_add"}, save({"x": X}), save({"out": X}), "inputs.bias: is required"),
    "twice": (SPEC, {"a": save({"x": X}), "b": save({"x": X})}, None, "inputs.x: is given twice"),
    "no tensor": (SPEC, save({}), None, "holds no tensor"),
    "no rule": (SPEC | {"op": None}, save({"x": X}), save({"out": X}), "tolerance: is required"),
    "domain": (OWN | {"domains": {"x": {"low": 0}}}, save({"x": X}), None, "got -3.0 at [0, 0]"),
    "past int64": ({"op": "left_shift"}, save({"x": HIGH, "y": np.ones(4, np.uint8)}), None, "below 2^63"),
    "shift count": ({"op": "left_shift"}, save({"x": HIGH, "y": np.full(4, 64, np.uint64)}), None, "the width of x"),
    "long safetensors": (SPEC, save({"x": X}) + b"\0", None, "damaged"),
    "misplaced data": (SPEC, save({"x": X}).replace(b"[0,140]", b"[4,144]"), None, "damaged"),
    "short safetensors": (SPEC, save({"x": X})[:-1], None, "truncated"),
    "short npy": (SPEC, {"x.npy": saved(np.save, X)[:-1]}, None, "truncated"),
    "short npz": (SPEC, saved(np.savez, x=X)[:-30], None, "truncated"),
    "huge npy": (SPEC, {"x.npy": HUGE}, None, "unpacks to"),
    "huge npz": (SPEC, zipped("x.npy", HUGE), None, "unpacks to"),
    "bzip2": (SPEC, zipped("x.npy", saved(np.save, X), zipfile.ZIP_BZIP2), None, "np.savez"),
    "pickle": (SPEC, pickle.dumps(X), None, "pickles are never read"),
    "torch.save": (SPEC, zipped("archive/data.pkl", pickle.dumps(X)), None, "pickles are never read"),
    "objects": (SPEC, {"x.npy": saved(np.save, X.astype(object))}, None, 'holds "object"'),
    "bare bytes": (SPEC, saved(np.savez, x=X.astype(ml_dtypes.bfloat16)), None, "say which in dtype"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_uploads_are_refused_and_not_stored(server, name):
    *posted, text = REFUSED[name]
    before = set(server.data_dir.glob("uploads/*"))
    reply = post(server, *posted)
    assert reply.status_code == 422 and text in reply.json()["detail"], reply.text
    assert set(server.data_dir.glob("uploads/*")) == before


def test_with_no_server(tmp_path):
    settings = Settings(data_dir=tmp_path)
    files = {"inputs": [TensorFile("x.npy", io.BytesIO(saved(np.save, X)))], "expected": []}
    result = verify_in_process(request_with_uploads(OWN, files, settings), settings)
    assert result.passed and result.trials[0].name == "uploaded", result.summary


def test_golden_data_alone_is_judged_whole_and_so_has_a_limit(tmp_path):
    tensors = {"inputs": {"x": X}, "expected": {"out": OUT}}
    files = {part: [TensorFile("file", io.BytesIO(save(each)))] for part, each in tensors.items()}
    spec = SPEC | {"op": None, "tolerance": {}}
    with pytest.raises(SpecError, match="may hold 64 elements, got 70"):
        request_with_uploads(spec, files, Settings(data_dir=tmp_path, max_tensor_bytes=4096))


def test_an_unknown_id_is_refused(server):
    reply = server.post("/verify", json=relu(uploads={"inputs": "0" * 64}))
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, "uploads.inputs")


@pytest.mark.parametrize("tolerance", [None, {"rtol": 1e-30, "atol": 0}])
@pytest.mark.parametrize(
    "formula",
    [
        "x >> 1",
        "x // 3 + x % 7",
        "np.maximum(x, 2)",
        "np.where(x > 5, x, 0)",
        "(x ^ x >> 33) * np.uint64(0xFF51AFD7ED558CCD)",
        "(x >> 32).astype(np.uint32) + np.sort(x)",
    ],
)
def test_an_own_reference_reads_uint64_over_its_whole_range(server, formula, tolerance):
    def verdict(result):
        spec = {
            "dtype": "uint64",
            "reference": {"source": f"import numpy as np\ndef reference(x): return {formula}"},
            "kernel": {"language": "python", "source": f"import numpy as np\ndef kernel(x, out): out[...] = {result}"},
            "tolerance": tolerance,
        }
        return post(server, spec, save({"x": HIGH})).json()

    right, wrong = verdict(formula), verdict(f"(lambda x: {formula})(x & (1 << 63) - 1)")
    assert (right["status"], wrong["status"]) == ("passed", "failed"), (right["summary"], wrong["summary"])
    assert (right["tensors"]["x"]["min"], right["tensors"]["x"]["max"]) == (1, 2.0**64)
    assert all(min(each["got"], each["expected"]) >= 0 for each in wrong["findings"][0]["worst"])


SORTED_SEARCH = """
import numpy as np
def reference(x, edges):
    assert (np.diff(edges) > 0).all()
    return (x[:, None] >= edges).sum(-1)
"""


@pytest.mark.parametrize(("side", "passes"), [("right", True), ("left", False)])
def test_a_given_tensor_is_used_in_every_trial_and_at_every_shape(server, side, passes):
    source = f"import numpy as np\ndef kernel(x, edges, out, *sizes): out[:] = np.searchsorted(edges, x, '{side}')"
    spec = {
        "reference": {"source": SORTED_SEARCH},
        "shapes": {"x": [40]},
        "domains": {"edges": {"given": True}, "x": {"finite": True}},
        "kernel": {"language": "python", "source": source},
        "dynamic": True,
    }
    result = post(server, spec, save({"edges": np.arange(-3, 4, dtype=np.float32)})).json()
    assert result["status"] == ("passed" if passes else "failed"), result["summary"]
    refused = post(server, spec | {"shapes": {"edges": [7]}}, save({"x": X[0]})).json()
    assert refused["errors"][0]["field"] == "inputs.edges"


def test_given_integers_leave_the_other_inputs_floats(server):
    spec = {
        "reference": {"source": "def reference(x, rows): return x[rows]"},
        "shapes": {"x": [9]},
        "domains": {"rows": {"given": True}},
        "kernel": {"language": "python", "source": "def kernel(x, rows, out): out[:] = x[[8, 2]]"},
    }
    result = post(server, spec, save({"rows": np.array([8, 2], np.int32)})).json()
    assert (result["status"], result["dtype"]) == ("passed", "float32")
