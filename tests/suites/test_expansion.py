import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from app.schemas.suite import suite_schema
from app.suites.expansion import expand
from app.suites.files import SuiteFileError, read_suite
from ops import SpecError
from tests.support import ROOT


def names(suite):
    return [case.name for case in expand(suite)]


def test_each_case_meets_each_combination():
    suite = {
        "matrix": {"dtype": ["float16", "FLOAT32"], "shape": [[2, 3]]},
        "cases": [{"op": "relu"}, {"name": "mine"}],
    }
    assert names(suite) == ["relu float16 2x3", "relu float32 2x3", "mine float16 2x3", "mine float32 2x3"]


def test_a_matrix_alone_is_enough_however_it_is_spelled():
    for matrix in (
        {"shape": [[4]], "dtype": ["int8"], "attrs.axis": [0, 1]},
        {"shapes": [[4]], "dtypes": ["int8"], "attrs": {"axis": [0, 1]}},
        {"shape": [[4]], "dtype": ["int8"], "attrs": [{"axis": 0}, {"axis": 1}]},
    ):
        assert names({"defaults": {"op": "argmax"}, "matrix": matrix}) == [
            "argmax int8 4 axis=0",
            "argmax int8 4 axis=1",
        ]


def test_a_case_overrides_only_what_it_sets():
    suite = {
        "defaults": {"tags": ["All"], "kernel": {"file": "a.c", "defines": {"A": 1}}},
        "matrix": {"dtype": ["float16", "float32"], "attrs": [{"axis": 0}, {"axis": 1}]},
        "cases": [{"tags": "own", "dtype": "int8", "attrs": {"k": 2}, "kernel": {"source": "s", "defines": {"B": 2}}}],
    }
    cases = list(expand(suite))
    assert [case.request["attrs"] for case in cases] == [{"axis": 0, "k": 2}, {"axis": 1, "k": 2}]
    assert (cases[0].tags, cases[0].request["dtype"]) == (["all", "own"], "int8")
    assert cases[0].request["kernel"] == {"source": "s", "defines": {"A": 1, "B": 2}}


def test_only_a_requests_own_fields_replace_their_rivals():
    defaults = {"op": "relu", "labels": {"source": "nightly"}, "shapes": {"reference": [3]}}
    own = {"reference": {"source": "s"}, "labels": {"file": "a.c"}, "shapes": {"op": [3]}}
    (case,) = expand({"defaults": defaults, "cases": [own]})
    assert case.request == own | {name: defaults[name] | own[name] for name in ("labels", "shapes")}


def test_a_name_outlives_its_source_and_is_unique():
    cases = [{"op": "relu", "kernel": {"source": source}} for source in "ab"]
    assert names({"cases": cases}) == names({"cases": cases[::-1]}) == ["relu", "relu #2"]


@pytest.mark.parametrize(
    ("suite", "words"),
    [
        ({"defaults": {"op": "relu", "shape": [1]}, "cases": []}, "cases: is empty"),
        ({"case": []}, 'did you mean "cases"'),
        ({"cases": [3]}, r"cases\[0]: expected an object"),
        ({"matrix": {"dtype": []}}, "matrix.dtype: expected a list of one or more"),
        ({"cases": [{"name": "a"}, {"name": "a"}]}, r"cases\[1].name"),
        ({"matrix": {name: list(range(100)) for name in "abcdefgh"}}, "limit of 10,000"),
    ],
)
def test_a_bad_suite_is_refused(suite, words):
    with pytest.raises(SpecError, match=words):
        names(suite)


def test_a_reference_is_read_by_path_as_a_kernel_is(tmp_path):
    (tmp_path / "src").mkdir()
    for name in ("k.c", "r.py"):
        (tmp_path / "src" / name).write_text(f"text of\n{name}", encoding="utf-8-sig", newline="\r\n")
    text = "cases:\n  - kernel: {file: src/k.c}\n    reference: {file: src\\r.py}\n    tolerance: {atol: 1e-3}\n"
    (tmp_path / "suite.YML").write_text(text, encoding="utf-8-sig", newline="\r\n")
    suite = read_suite(tmp_path / "suite.YML")
    request = suite.cases[0].request
    assert [suite.sources[request[each]["file"]] for each in ("kernel", "reference")] == [
        "text of\nk.c",
        "text of\nr.py",
    ]
    assert request["tolerance"] == {"atol": 0.001}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("s.yaml", "cases:\n  - op: relu\n  - kernel:\n      file: absent.c\n", r"s.yaml:4:7: cases\[1].kernel.file"),
        ("s.yaml", "cases:\n  - op: relu\n    op: gelu\n", "s.yaml:3:5: .*duplicate key"),
        ("s.yaml", "cases:\n  - kernel: {source: k.c}\n", "write `file: k.c`"),
        ("s.yaml", "cases: &a [*a]", "not valid YAML"),
        ("s.yaml", "", "is empty"),
        ("s.json", '{\n\t"cases": [\n\t\t{},\n\t\t7]}', r"s.json:4:3: cases\[1]"),
    ],
)
def test_a_bad_file_is_named_with_the_position(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(SuiteFileError, match=words):
        read_suite(tmp_path / name)


def test_the_schema_takes_the_example_and_catches_a_typo():
    schema, example = suite_schema(), YAML(typ="safe").load(ROOT / "examples/suite.yaml")
    jsonschema.validate(example, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(json.dumps(example).replace('"args"', '"arg"')), schema)
