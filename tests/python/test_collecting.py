"""Which of a project's files are sent."""

import json
import subprocess

import pytest

import kverify
from kverify.languages import with_language
from kverify.projects import disk
from kverify.projects.collecting import from_file
from tests.support import kverify as command
from tests.support import relu, written

RELU = {"op": "relu", "shape": [9], "kernel": {"args": ["x", "out", "int64:x.size"], "entry": "relu"}}
PROJECT = {
    ".git/HEAD": "",
    ".env": "SECRET=1",
    "deploy/key": "# include this in no commit\nSECRET",
    "src/relu.c": """#include "rows.h"
#include "../common/count.h"
#include <lib/floor.h>
#include <math.h>
#include "log.h"
// #include "old.h"
void traced(void) { log_line("x"); }
void relu(float *x, float *out, count n) { for (count i = 0; i < n; i++) out[i] = CLAMP(x[i]); }
""",
    "src/rows.h": '#define T "table.inc"\n#include T\nfloat top(float,float);\n#define CLAMP(v) top(v, FLOOR)',
    "src/rows.c": '#include "rows.h"\n#include "less.h"\nfloat top(float v, float by) { return less(v, by) ? by : v; }',
    "src/less.h": "int less(float a, float b);",
    "src/less.c": "int less(float a, float b) { return a < b; }",
    "src/table.inc": "",
    "src/log.h": "void log_line(const char *);",
    "src/log.c": "#error the entry does not need this\nvoid log_line(const char *text) {}",
    "src/old.h": "",
    "src/math.h": "#error not the system's",
    "common/count.h": "typedef long count;",
    "include/lib/floor.h": "#ifndef FLOOR\n#define FLOOR 0\n#endif",
    "relu.json": json.dumps(RELU),
}
SENT = [
    "common/count.h",
    "include/lib/floor.h",
    *(f"src/{name}" for name in ["less.c", "less.h", "log.h", "rows.c", "rows.h", "table.inc"]),
]


def collected(path, **given):
    return from_file(path, "kernel", given, {}, path.parent).fields


def test_a_c_source_leads_to_its_headers_and_to_the_sources_that_its_entry_needs(tmp_path):
    fields = collected(written(tmp_path, PROJECT) / "src/relu.c", entry="relu")
    assert (list(fields["files"]), fields["path"], fields["include"]) == (SENT, "src/relu.c", ["include"])
    assert "src/log.c" in collected(tmp_path / "src/relu.c", entry="traced")["files"]
    assert "src/old.h" in collected(tmp_path / "src/relu.c", entry="relu", files=["o*.h"])["files"]
    assert collected(tmp_path / "src/relu.c", files={})["files"] == {}


def test_a_lone_source_is_sent_as_before(tmp_path):
    (tmp_path / "k.c").write_bytes(b"\xef\xbb\xbf#include <math.h>\r\n")
    assert collected(tmp_path / "k.c") == {"language": "c", "source": "#include <math.h>\n"}


@pytest.mark.parametrize("header", ['"../.env"', '"link.h"', "<../.env>", '"../.git/HEAD"', "<deploy/key>"])
def test_an_include_gets_nothing_but_sources(tmp_path, header):
    written(tmp_path, PROJECT | {"src/k.c": f"#include {header}"})
    (tmp_path / "src/link.h").symlink_to(tmp_path / ".env")
    with pytest.raises(kverify.RequestError, match=r"k\.c includes .*, which is not named like a source"):
        collected(tmp_path / "src/k.c", include=["../include"])


def test_a_header_needs_no_ending(tmp_path):
    written(tmp_path, {"k.cpp": "#include <Eigen/Core>", "Eigen/Core": "// Eigen\n#ifndef EIGEN_CORE\n#endif"})
    assert list(collected(tmp_path / "k.cpp")["files"]) == ["Eigen/Core"]


def test_an_absolute_include_is_left_to_the_compiler(tmp_path):
    written(tmp_path, {"k.c": f'#include "{tmp_path}/a.h"', "a.h": ""})
    assert "files" not in collected(tmp_path / "k.c")


def test_a_project_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "MOST_FILES", 3)
    with pytest.raises(kverify.RequestError, match=r"kernel\.files: with .*, the project passes the limit of 3 files"):
        collected(written(tmp_path, PROJECT) / "src/relu.c")


def with_database(folder, flags):
    entry = {
        "directory": str(folder / "build"),
        "file": "../src/relu.c",
        "command": f"cc {flags} -o r.o -c ../src/relu.c",
    }
    files = {"build/compile_commands.json": json.dumps([entry]), "build/more.rsp": "-I ../gen -DLATE"}
    return written(folder, PROJECT | files | {"gen/lib/floor.h": "", "gen/first.h": "#define FLOOR LEVEL"})


def test_compile_commands_give_folders_defines_and_flags(tmp_path):
    flags = (
        r"-DLEVEL=1 -DNAME=\"a\" -DGONE -UGONE @more.rsp -isystem /usr/include -include first.h -O3 -g -Werror -MF -O0"
    )
    source = with_database(tmp_path, f"{flags} -ffast-math -fshort-enums -fsanitize=address -std=c11") / "src/relu.c"
    fields = collected(source, entry="relu", defines={"LEVEL": 0}, options=["-O1"])
    assert fields["defines"] == {"LEVEL": 0, "NAME": '"a"', "LATE": "1"}
    assert (fields["options"], fields["include"]) == (
        ["-O3", "-ffast-math", "-fshort-enums", "-std=c11", "-O1"],
        ["gen"],
    )
    assert "defines" not in collected(source, compile_commands=False)
    with pytest.raises(kverify.RequestError, match=r"has no command for .*less\.c"):
        collected(tmp_path / "src/less.c", compile_commands="../build")
    (tmp_path / "build/compile_commands.json").write_text("{")
    with pytest.raises(kverify.RequestError, match=r"kernel\.compile_commands: expected .* to be a JSON list"):
        collected(source)


PACKAGE = {
    "pyproject.toml": "",
    "src/ops/__init__.py": "",
    "src/ops/relu.py": """import numpy as np
from pathlib import Path
from typing import TYPE_CHECKING
from .parts import floor
if TYPE_CHECKING:
    import ops.hints
CUDA = Path(__file__).parent / "csrc" / "relu.cu"
def kernel(x, out):
    import settings
    out[...] = np.maximum(x, floor.FLOOR + settings.SHIFT)
""",
    "src/ops/parts/floor.py": "FLOOR = 0",
    "src/ops/parts/other.py": "",
    "src/ops/hints.py": "",
    "src/ops/csrc/relu.cu": '#include "relu.cuh"',
    "src/ops/csrc/relu.cuh": "",
    "settings.py": "SHIFT = 0\nKEYS = 'keys.json'",
    "keys.json": "{}",
}


def test_a_python_source_leads_to_its_modules_and_to_the_sources_that_it_names(tmp_path):
    fields = collected(written(tmp_path, PACKAGE) / "src/ops/relu.py")
    sent = ["ops/__init__.py", "ops/csrc/relu.cu", "ops/csrc/relu.cuh", "ops/parts/floor.py", "settings.py"]
    assert (list(fields["files"]), fields["path"]) == (sent, "ops/relu.py")


TRITON = "import torch\nimport triton\n@triton.jit\ndef rows(x, y):\n    return\n"


@pytest.mark.parametrize(
    ("source", "fields", "language"),
    [
        (TRITON, {}, "triton"),
        (f"{TRITON}def relu(x):\n    return x", {}, "torch"),
        (f"{TRITON}def relu(x):\n    return x", {"entry": "rows"}, "triton"),
        (f"{TRITON}def relu(x):\n    return x", {"grid": [1]}, "triton"),
        ("from base import Base\nclass ModelNew(Base): pass", {}, "torch"),
        (
            "import torch\ndef kernel(x, y):\n    return torch.relu(torch.from_numpy(x), out=torch.from_numpy(y))",
            {},
            "python",
        ),
        ("import torch\ndef kernel(x):\n    return torch.from_numpy(x.cpu().numpy() * 2)", {}, "torch"),
        ("import torch\ndef kernel(x, out):\n    return out", {}, "python"),
        ("import torch\ndef kernel(x):\n    with torch.no_grad():\n        return x", {}, "torch"),
        ("import tvm\ndef kernel(x):\n    return x", {}, "tvm"),
        ("def kernel(x):\n    return x", {"language": "triton"}, "triton"),
    ],
)
def test_a_python_files_language_follows_from_its_entry(source, fields, language):
    assert with_language("kernel", ".py", {"source": source, **fields}, {"op": "relu"})["language"] == language


@pytest.mark.slow
def test_the_command_a_suite_and_a_call_all_collect(tmp_path, served):
    with_database(tmp_path / "c", "-DLEVEL=0 @more.rsp -include first.h")
    written(tmp_path / "py", PACKAGE)
    ended = command("verify", "relu.json", "src/relu.c", "--server", served.url, cwd=tmp_path / "c")
    assert ended.returncode == 0, ended.stdout + ended.stderr

    cases = [{"kernel": RELU["kernel"] | {"file": "c/src/relu.c"}}, {"kernel": {"file": "py/src/ops/relu.py"}}]
    written(
        tmp_path,
        {"suite.json": json.dumps({"defaults": {"op": "relu"}, "matrix": {"shape": [[3], [9]]}, "cases": cases})},
    )
    ended = command("run", tmp_path / "suite.json", "--server", served.url)
    assert ended.stdout.endswith("4 passed", 0, ended.stdout.rindex("\nhttp")), ended.stdout + ended.stderr

    (tmp_path / "c/src/less.c").write_text("int less(float a, float b) {\n  return a < absent; }")
    finding = kverify.verify(tmp_path / "c/src/relu.c", op="relu", shape=[9], **RELU["kernel"]).findings[0]
    assert (finding.file, finding.line) == (str(tmp_path / "c/src/less.c"), 2)


@pytest.mark.slow
def test_a_prebuilt_library_is_a_kernel(tmp_path, served):
    written(tmp_path, {"relu.json": json.dumps(RELU), "k.c": relu()["kernel"]["source"].replace("kernel", "relu")})
    subprocess.run(["cc", "-shared", "-fPIC", "k.c", "-o", "librelu.so.1"], cwd=tmp_path, check=True)
    ended = command("verify", "relu.json", "librelu.so.1", "--server", served.url, cwd=tmp_path)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    written(tmp_path, {"suite.json": json.dumps({"defaults": RELU, "cases": [{"kernel": {"file": "librelu.so.1"}}]})})
    assert command("run", tmp_path / "suite.json", "--server", served.url).returncode == 0
    assert kverify.verify(tmp_path / "librelu.so.1", op="relu", shape=[9], **RELU["kernel"])
