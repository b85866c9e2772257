"""A Python, Triton or TVM source imports the other files of its project."""

import pytest

from tests.support import relu

CLIP = "import numpy as np\n\n\ndef clip(x):\n    return np.maximum(x, 0)\n"
BODY = "\n\n\ndef kernel(x, out):\n    out[...] = clip(x)\n"


def python(source, language="python", **kernel):
    return {"op": "relu", "shape": [33], "kernel": {"language": language, "source": source, **kernel}}


@pytest.mark.parametrize(
    ("imports", "kernel"),
    [
        ("from ops import clip", {"files": {"ops.py": "\ufeff" + CLIP, "order.json": "no order"}}),
        ("from lib.rows import clip", {"files": {"src/lib/rows.py": CLIP}, "include": ["./src/"]}),
        ("from rows import clip", {"files": {"tools/rows.py": CLIP}, "path": "tools/select.py"}),
        (
            "from ..rows import clip\nimport lib.rows\nassert SET == 3",
            {
                "files": {"src/lib/__init__.py": "from .fast.relu import kernel", "src/lib/rows.py": CLIP},
                "path": "src/lib/fast/relu.py",
                "defines": {"SET": 3},
            },
        ),
    ],
)
def test_imports_find_the_files(server, imports, kernel):
    result = server.verify(python(imports + BODY, **kernel))
    assert result["passed"], result["summary"]


@pytest.mark.parametrize(
    ("text", "kind"), [("def clip(x):\n    return x +\n", "build_error"), ("def clip(x):\n    x.no\n", "crash")]
)
def test_an_error_names_its_file_and_line(server, text, kind):
    (finding,) = server.verify(python("from lib.rows import clip" + BODY, files={"lib/rows.py": text}))["findings"]
    assert (finding["kind"], finding["file"], finding["line"]) == (kind, "lib/rows.py", 2)
    assert "lib/rows.py, line 2: " in finding["message"]


@pytest.mark.parametrize(
    ("kernel", "field", "said"),
    [
        ({"files": {"../a.h": ""}}, "kernel.files", "inside the project"),
        ({"files": {"a/../../a.h": ""}}, "kernel.files", "inside the project"),
        ({"files": {"/a.h": ""}}, "kernel.files", "inside the project"),
        ({"files": {"a.h": "", "./a.h": ""}}, "kernel.files", "given twice"),
        ({"files": {"a": "", "a/b/c.h": ""}}, "kernel.files", "both a file and a folder"),
        ({"files": {"a" * 256: ""}}, "kernel.files", "passes the limit"),
        ({"files": {"a/" * 40 + "b": ""}}, "kernel.files", "32 folders"),
        ({"files": {"a.o": "\x7fELF"}}, "kernel.files", "a binary file"),
        ({"files": {f"{at}.h": "" for at in range(4097)}}, "kernel.files", "the limit is 4,096"),
        ({"files": {"a.h": " " * (25 << 20)}}, "kernel.files", "the limit is 25,165,824"),
        ({"files": {"kernel.c": ""}}, "kernel.path", "kernel.files takes"),
        ({"include": ["lib", "/lib"]}, "kernel.include[1]", "inside the project"),
        ({"path": "lib/"}, "kernel.path", "the path of a file"),
    ],
)
def test_paths_stay_inside_the_job_and_within_limits(server, kernel, field, said):
    (error,) = server.post("/verify", json=relu(kernel=kernel)).json()["errors"]
    assert error["field"] == field and said in error["message"]
