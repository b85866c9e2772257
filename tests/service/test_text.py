"""What people type or save arrives as they meant it, or is refused with its cause."""

import io
import json
import subprocess

import ml_dtypes
import numpy as np
import pytest

from app.suites.files import SuiteFileError, read_suite
from tests.support import kverify, relu

LABELS = {"commit": "1234e56", "ver": "1.10", "zero": "-0", "n": "7", "ci": "true"}
YAML_LABELS = LABELS | {"sha": "0012345", "hex": "0x1F", "d": "2027-01-02", "at": "2027-01-02T10:00:00Z", "1.50": "1_0"}


def unquoted(labels):
    return "{" + ", ".join(f'"{name}": {value}' for name, value in labels.items()) + "}"


def suite_file(folder, text, name="suite.yaml"):
    (folder / name).write_text(text)
    return folder / name


def test_labels_and_names_in_json_stay_as_typed(server):
    request = f'"op": "relu", "shape": [2], "labels": {unquoted(LABELS)}'
    assert server.post("/verify", content=f"{{{request}}}").json()["labels"] == LABELS
    suite = f'{{"name": 2.0, "labels": {{"v": 1e3}}, "cases": [{{{request}, "name": 1.10, "tags": [3.10]}}]}}'
    run = server.post("/suites", content=suite).json()
    (case,) = run["cases"]
    assert (run["name"], run["labels"], case["name"], case["tags"]) == ("2.0", {"v": "1e3"}, "1.10", ["3.10"])
    assert case["labels"] == LABELS | {"v": "1e3"}


def test_labels_and_names_in_yaml_stay_as_typed(server, tmp_path):
    labels = ", ".join(f"{name}: {value}" for name, value in YAML_LABELS.items())
    text = f"""
        x-base: &base {{op: relu, seed: &seed 0x10, name: 0.1}}
        name: 007
        labels: {{{labels}}}
        cases:
          - {{<<: *base, shape: [2], name: 1.10, tags: 3.10, labels: {{seed: *seed}}, matrix: {{labels.py: [3.10]}}}}
    """
    ended = kverify("run", suite_file(tmp_path, text), "--server", server.url, "--json", tmp_path / "run.json")
    assert ended.returncode == 0, ended.stderr
    run = json.loads((tmp_path / "run.json").read_text())
    result = server.result(run["cases"][0]["id"])
    assert (run["name"], run["labels"]) == ("007", YAML_LABELS)
    assert (result["name"], result["tags"], result["seed"]) == ("1.10 py=3.10", ["3.10"], 16)
    assert result["labels"] == YAML_LABELS | {"seed": "0x10", "py": "3.10"}


def nested_anchors(form):
    levels = (f"x-{n}: &a{n} {form % ', '.join([f'*a{n - 1}'] * 10)}\n" for n in range(1, 12))
    return "x-0: &a0 {k: v}\n" + "".join(levels)


@pytest.mark.parametrize("form", ["[%s]", "{<<: [%s]}"], ids=["lists", "merges"])
def test_aliases_cost_only_where_they_are_used(tmp_path, form):
    assert len(read_suite(suite_file(tmp_path, nested_anchors(form) + "cases: [{op: relu, shape: [2]}]")).cases) == 1
    with pytest.raises(SuiteFileError, match="with its aliases written out"):
        read_suite(suite_file(tmp_path, nested_anchors(form) + "cases: [{op: relu, attrs: {a: *a11}}]"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cases: &self [*self]", "an alias of itself"),
        (
            json.dumps({"defaults": {"attrs": {"a": [0] * 999}}, "matrix": {"seed": [0] * 100, "op": [0] * 99}}),
            "values",
        ),
        (json.dumps({"matrix": {f"attrs.a{at}": [0] for at in range(101)}}), "more than 100 axes"),
    ],
    ids=["a cycle", "large defaults", "many axes"],
)
def test_no_suite_file_expands_without_end(tmp_path, text, words):
    with pytest.raises(SuiteFileError, match=words):
        read_suite(suite_file(tmp_path, text))


@pytest.mark.parametrize("attrs", [{"a": "\ud800"}, {"a": [{"b": "x\udfff"}]}, {"a": {"\ud800": 1}}])
@pytest.mark.parametrize("path", ["/verify", "/builds", "/suites"])
def test_a_lone_surrogate_is_refused_with_its_place(server, path, attrs):
    request = relu(op=None, reference={"source": "def reference(x, a): return x"}, attrs=attrs)
    reply = server.post(path, content=json.dumps({"cases": [request]} if path == "/suites" else request))
    assert reply.status_code == 422
    assert "attrs.a" in reply.json()["detail"] and "surrogate" in reply.json()["detail"]


def without_source():
    request = relu()
    return request, request["kernel"].pop("source")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_a_source_in_another_unicode_encoding_is_read(server, tmp_path, encoding):
    request, source = without_source()
    (tmp_path / "k.c").write_bytes(content := f"// größer\n{source}".encode(encoding))
    assert server.post("/verify", files={"spec": json.dumps(request), "source": ("k.c", content)}).json()["passed"]
    suite = read_suite(suite_file(tmp_path, "cases: [{kernel: {file: k.c}}]"))
    assert list(suite.sources.values()) == [f"// größer\n{source}"]


def test_a_binary_source_is_refused_as_one(server, tmp_path):
    request, source = without_source()
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "k.so"], input=source.encode(), check=True)
    parts = {"spec": json.dumps(request), "source": ("k.so", (tmp_path / "k.so").read_bytes())}
    assert "kernel.source: expected source text, got a compiled" in server.post("/verify", files=parts).json()["detail"]
    (tmp_path / "k.so").rename(tmp_path / "k.c")
    with pytest.raises(SuiteFileError, match="compiled library"):
        read_suite(suite_file(tmp_path, "cases: [{kernel: {file: k.c}}]"))
    misread = relu(kernel={"source": source.encode("utf-16").decode(errors="replace")})
    assert "UTF-16" in server.post("/verify", json=misread).json()["detail"]


@pytest.mark.parametrize("save", [np.save, lambda file, x: np.savez(file, x=x)], ids=["npy", "npz"])
def test_float8_e5m2_is_read_as_numpy_saves_it(server, save):
    save(file := io.BytesIO(), np.array([-1.5, 0.25, 49152], ml_dtypes.float8_e5m2))
    spec = {"op": "copy", "kernel": {"language": "python", "source": "def kernel(x, out): out[...] = x"}}
    result = server.post("/verify", files={"spec": json.dumps(spec), "inputs": ("x.npy", file.getvalue())}).json()
    assert (result["status"], result["dtype"]) == ("passed", "float8_e5m2")
    assert (result["tensors"]["x"]["min"], result["tensors"]["x"]["max"]) == (-1.5, 49152)
