import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import relu

POOL = {"op": "avgpool", "shape": [1, 1, 4, 4, 16]}


def with_kernel(**kernel):
    return relu(kernel=kernel)


@pytest.mark.parametrize(
    ("request_", "field", "words"),
    [
        ({"op": "bias_ad", "shape": [2, 2]}, "op", 'did you mean "bias_add"'),
        ({"op": "bias_add"}, "shape", "is required"),
        ({"op": "bias_add", "shape": [2, 3, 4]}, "shape", "expected rank 2 or 4"),
        ({"op": "bias_add", "shape": [2, -3]}, "shape[1]", "greater than or equal to 0"),
        ({"op": "bias_add", "shape": [2, 0]}, "shape", "nothing to verify"),
        ({"op": "bias_add", "shape": [1 << 20, 1 << 20]}, "shape", "the limit is"),
        ({"op": "triangle", "shape": [1 << 22]}, "shape", "the limit is"),
        ({"op": "bias_add", "shape": [2, 3], "dtype": "int8"}, "dtype", "takes float16"),
        ({"op": "bias_add", "shape": [2, 3], "shapes": {"bias": [2]}}, "shapes.bias", "expected [3]"),
        ({"op": "matmul", "shapes": {"a": [2, 3], "b": [4, 5]}}, "shapes.b", "expected [3, 5]"),
        ({"op": "softmax", "shape": [2], "attrs": {"axis": 1}}, "attrs.axis", "expected -1 to 0"),
        (POOL | {"attrs": {"kernel": [5, 2]}}, "attrs.kernel", "does not fit"),
        (
            POOL | {"attrs": {"kernel": [2, 2], "pad": [1, 1]}},
            "attrs.pad",
            '"SAME" or [top, bottom, left, right], got [1, 1]',
        ),
        (POOL | {"attrs": {"kernel": [2, 2], "strides": [1, 1]}}, "attrs.strides", 'did you mean "stride"'),
        (POOL, "attrs.kernel", "is required"),
        (relu(tolerence={}), "tolerence", 'did you mean "tolerance"'),
        (relu(tolerance={"atol": "inf"}), "tolerance.atol", "finite"),
        (relu(device="cuda"), "device", "no worker has"),
        (with_kernel(language="fortran"), "kernel.language", "no worker has"),
        (with_kernel(arg=[]), "kernel.arg", 'did you mean "args"'),
        (with_kernel(args=["x"]), "kernel.args", '"out"'),
        (with_kernel(args=["y", "out"]), "kernel.args[0]", "unknown tensor"),
        (with_kernel(args=["x", "out", "int8:x.size"]), "kernel.args[2]", "does not fit int8"),
        (with_kernel(args=["x", "out", "int64:x.shape[3]"]), "kernel.args[2]", "has no item 3"),
        (with_kernel(args=["x", "out", "int64:x.size +"]), "kernel.args[2]", "invalid syntax"),
        (with_kernel(args=["x", "out", "int64:x.__class__"]), "kernel.args[2]", "only tensors have attributes"),
        (with_kernel(args=["x", "out", "int64:open('f')"]), "kernel.args[2]", "unknown function"),
        (with_kernel(args=["x", "out", "int64:9 ** 9 ** 9"]), "kernel.args[2]", "too large"),
        (with_kernel(args=["x", "out", f"float32:{'9' * 400}"]), "kernel.args[2]", "too large"),
        (with_kernel(defines={"A": "=B", "B": "=A"}), "kernel.defines.A", "depends on itself"),
        (with_kernel(defines={"A": "1\n#include <x>"}), "kernel.defines.A", "one line"),
        (with_kernel(options=["-fplugin=x"]), "kernel.options[0]", "refused"),
        (with_kernel(options=["-B", "x"]), "kernel.options[0]", "expected one flag"),
        (with_kernel(inplace={"out": "z"}), "kernel.inplace.out", "unknown input"),
        (with_kernel(supports={"multiple_of": {"x.size": 8}}), "kernel.supports.multiple_of", "no multiple of 8"),
        (with_kernel(supports={"strides": True}), "kernel.supports.strides", "needs strides"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_request_names_its_field(server, request_, field, words):
    reply = server.post("/verify", json=request_)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field)
    assert words in reply.json()["detail"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 422, "is empty"),
        (b'{"op": "relu",\n}', 422, "line 2 column 1"),
        (b"[]", 422, "expected a JSON object"),
        (b"\xff\x00\xfe", 422, "not valid JSON"),
        (b'{"op": "relu", "op": "gelu"}', 422, "op: is given twice"),
        (b'{"op": "\\ud800", "\\ud800": 1}', 422, "surrogate"),
        (b'{"op": "relu", "shape": [3], "kernel": {"source": "\\ud800"}}', 422, "kernel.source"),
        (b'{"op": "relu", "shape": [3], "attrs": {"a": "\\ud800"}}', 422, "attrs"),
        (b"[" * 50_000, 422, "nested"),
        (b" " * (33 << 20), 413, "larger than"),
        (iter([b" " * (1 << 20)] * 33), 413, "larger than"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_body_is_refused(server, body, status, words):
    reply = server.post("/verify", content=body)
    assert reply.status_code == status
    assert words in reply.json()["detail"]


@pytest.mark.parametrize("query", ["gat=true", "gate=true&wait=false", "wait=perhaps"])
def test_a_bad_query_is_refused(server, query):
    assert server.post(f"/verify?{query}", json=relu()).status_code == 422


_TOKENS = st.sampled_from(
    [
        "x",
        ".size",
        ".shape",
        ".strides",
        "[",
        "]",
        "(",
        ")",
        "0",
        "1",
        "-1",
        "1e999",
        "0.5",
        "+",
        "-",
        "*",
        "/",
        "//",
        "%",
        "**",
        "<<",
        "cdiv",
        "min",
        ",",
        "if",
        "else",
        "==",
        "'a'",
        "not",
    ]
)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)


@given(st.lists(_TOKENS, max_size=7).map(" ".join), st.sampled_from(["int32", "float16", "bool"]))
def test_no_expression_breaks_the_service(server, expression, dtype):
    reply = server.post(
        "/verify",
        json=with_kernel(
            args=["x", "out", f"{dtype}:{expression}"], source="void kernel(void *x, void *o, double s) {}"
        ),
    )
    assert reply.status_code == 422 or reply.json()["status"] == "failed"


@given(st.sampled_from(["shape", "shapes", "dtype", "dtypes", "attrs", "kernel", "seed", "labels", "tolerance"]), _JSON)
@pytest.mark.slow
def test_no_field_breaks_the_service(server, field, value):
    reply = server.post("/verify", json=POOL | {"attrs": {"kernel": [2, 2]}, field: value})
    assert reply.status_code == 422 or reply.json()["status"] == "passed"
