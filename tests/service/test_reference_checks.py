"""`reference.check` and `reference.files`, through the running service."""

import pytest

from tests.support import kinds

TOP_THREE = """import numpy as np
def reference(x, k):
    places = np.argpartition(-x, k)[:, :k]
    return {"values": np.take_along_axis(x, places, 1), "places": places}
def valid(x, k, values, places):
    assert (np.take_along_axis(x, places, 1) == values).all(), "values and places disagree"
    assert (np.sort(values) == np.sort(x)[:, -k:]).all()
"""
GROUPING = """import numpy as np
def reference(x):
    return {"order": np.argsort(x), "total": x.sum()}
def valid(x, order):
    assert sorted(order) == [*range(len(x))] and (np.diff(x[order]) >= 0).all()
"""
DROPOUT = """import torch
def reference(x):
    return torch.nn.functional.dropout(x, 0.5)
def valid(x, out):
    assert ((out == 0) | (out == 2 * x)).all() and out.dtype == torch.float32
"""


def verified(server, reference, parameters, lines, **fields):
    source = f"import numpy as np\ndef kernel({parameters}):\n" + "".join(f"    {each}\n" for each in lines)
    return server.verify({"reference": reference, "kernel": {"language": "python", "source": source}} | fields)


def top_three(server, *lines, source=TOP_THREE):
    lines = ["places[...] = np.argsort(x)[:, -3:]", "values[...] = np.take_along_axis(x, places, 1)", *lines]
    reference = {"source": source, "check": "valid"}
    return verified(server, reference, "x, values, places", lines, shape=[40, 9], attrs={"k": 3})


def test_any_right_answer_passes(server):
    result = top_three(server)
    assert result["passed"] and result["summary"].endswith("passed; reference.check judged values, places"), result
    assert "reference.check was left out on special_values" in result["notes"][0]


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("places[7] = places[7, ::-1]", "line 6: assert (np.take_along_axis(x, places, 1) == values).all(), "),
        ("places[7, 0], values[7, 0] = places[7, 1], values[7, 1]", "line 7: assert (np.sort(values)"),
        ("places[0, 0] = 99", "IndexError: index 99 is out of bounds"),
    ],
)
def test_a_failed_assertion_is_a_mismatch(server, fault, text):
    result = top_three(server, fault)
    assert (result["status"], kinds(result), result["findings"][0]["trial"]) == ("failed", ["mismatch"], "typical")
    assert text in result["summary"] and f"line {result['findings'][0]['line']}:" in result["summary"]


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("[:, -k:]", "[:, :k]", "line 7: reference.check refuses the reference's own outputs"),
        ("def valid", "def other", "no function valid; name one in reference.check"),
        ("k, values, places)", "k, value, places)", 'did you mean "values"'),
        ("k, values, places)", "k)", "expected it to take one of the outputs"),
        ("assert (np.sort", "return (np.sort", "expected it to assert and to return nothing"),
    ],
)
def test_a_faulty_check_is_not_the_kernels_fault(server, old, new, text):
    result = top_three(server, source=TOP_THREE.replace(old, new))
    assert result["status"] == "error" and text in result["summary"], result["summary"]


@pytest.mark.parametrize(("total", "wrong"), [("x.sum()", []), ("x[1:].sum()", ["total"])])
def test_the_other_outputs_are_still_compared(server, total, wrong):
    lines = ["order[...] = len(x) - 1 - np.argsort(x[::-1], kind='stable')", f"total[...] = {total}"]
    fields = {"shape": [50], "dtype": "int32", "domains": {"x": {"low": 0, "high": 7}}}
    result = verified(server, {"source": GROUPING, "check": "valid"}, "x, order, total", lines, **fields)
    assert (result["passed"], [each["tensor"] for each in result["findings"]]) == (not wrong, wrong), result["summary"]


def test_an_unwritten_element_fails_though_the_check_takes_it(server):
    reference = {"source": "reference = lambda x: x\ndef valid(out): assert out[0] == out[0]", "check": "valid"}
    result = verified(server, reference, "x, out", ["out[:-1] = 1"], shapes={"x": [9]})
    assert kinds(result) == ["unwritten_output"]


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "status"), [(2, "passed"), (1, "failed")])
def test_a_random_reference_in_pytorch(server, factor, status):
    reference = {"language": "torch", "source": DROPOUT, "check": "valid"}
    lines = [f"out[...] = np.where(np.random.default_rng(0).random(99) < 0.5, 0, {factor} * x)"]
    result = verified(server, reference, "x, out", lines, shape=[99])
    assert result["status"] == status, result["summary"]


HELPERS = {
    "python": "import numpy as np\ndef twice(x):\n out = np.zeros(x.shape)\n out[...] = x * FACTOR\n return out",
    "torch": "import torch\n@torch.jit.script\ndef by(x, n: int): return x * n\ntwice = lambda x: by(x, FACTOR)",
}


@pytest.mark.parametrize("language", ["python", pytest.param("torch", marks=pytest.mark.slow)])
def test_files(server, language):
    def with_factor(text):
        files = {"lib/rows.py": f"\ufefffrom .sizes import FACTOR\r\n{HELPERS[language]}", "lib/sizes.py": text}
        source = "from lib.rows import twice\ndef reference(x): return twice(x)"
        reference = {"language": language, "source": source, "files": files}
        return verified(server, reference, "x, out", ["out[...] = 2 * x"], shape=[9])

    assert (result := with_factor("FACTOR = 2"))["passed"], result["summary"]
    assert with_factor("FACTOR = 3")["status"] == "failed"
    assert "line 1: in lib/sizes.py line 2: ZeroDivisionError" in with_factor("\nFACTOR = 1 // 0")["summary"]
