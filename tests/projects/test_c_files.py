"""C and C++ projects: headers, other sources, a build system's flags, and symbols that nothing defines."""

import io
import json
import uuid
import zipfile

import pytest

from tests.support import RELU, Server, kinds, relu

LOOP = "for (int64_t i = 0; i < n; i++) out[i] = clip(x[i]);"
PROJECT = {
    "path": "src/cpu/relu.c",
    "include": ["include"],
    "files": {
        "src/local.h": '#include <api.h>\n#include "inlined.c"\n',
        "src/inlined.c": "float clip(float value) { return from_cpp(value); }\n",
        "include/api.h": "float from_cpp(float);\n",
        "src/other.cc": """#include <vector>
extern "C" float from_c(float);
extern "C" float from_cpp(float value) { return from_c(std::vector<float>(2, value)[1]); }""",
        "src/last.c": "float from_c(float class) {\n  return class < FLOOR ? FLOOR : class;\n}\n",
    },
    "options": ["-std=gnu11", "-std=c++17", "-D", "FLOOR=0"],
}


def project(files=None, **fields):
    kernel = PROJECT | {"files": PROJECT["files"] | (files or {})}
    return relu(LOOP, prelude='#include "../local.h"', kernel=kernel, **fields)


def test_each_source_is_compiled_as_its_own_language_and_linked(server):
    result = server.verify(project())
    assert result["passed"], result["summary"]
    wrong = server.verify(project({"src/last.c": "float from_c(float value) { return value; }"}))
    assert kinds(wrong) == ["mismatch"]
    packed = zipfile.ZipFile(io.BytesIO(server.get(f"/results/{wrong['id']}/reproducer").content))
    assert packed.read("project/include/api.h").decode() == PROJECT["files"]["include/api.h"]
    assert kinds(server.verify(json.loads(packed.read("request.json")))) == ["mismatch"]


def test_a_kept_kernel_has_its_files(server):
    kept = server.post("/builds", json=project()).json()["id"]
    assert server.verify({"op": "relu", "shape": [9], "kernel": {"id": kept}})["passed"]


def test_an_object_is_reused_until_a_header_of_its_own_changes(server):
    files = {"a.c": '#include "a.h"\n', "a.h": f"// {uuid.uuid4()}\n", "b.c": ""}

    def newly_built(**changed):
        before = set((server.data_dir / "builds").iterdir())
        assert server.verify(relu(kernel={"files": files | changed}))["passed"]
        return len(set((server.data_dir / "builds").iterdir()) - before)

    assert [newly_built(), newly_built(**{"b.c": "int b;"}), newly_built(**{"a.h": files["a.h"] * 2})] == [4, 2, 2]


@pytest.mark.parametrize(
    ("including", "header", "options"),
    [
        ('/* first */ #include "floor.h"', "floor.h", []),
        ("#define TEXT(x) #x\n#define NAMED(x) TEXT(x.h)\n#include NAMED(floor)", "floor.h", []),
        ("", "floor.h", ["-include", "floor.h"]),
        ("#include <stdlib.h>", "alloca.h", []),
        ('#include "spare/../floor.h"', "floor.h", []),
    ],
)
def test_a_source_gets_a_header_however_it_comes_to_read_it(server, including, header, options):
    def verdict(floor):
        clip = f"{including}\nfloat clip(float x) {{ return x < FLOOR ? FLOOR : x; }}"
        files = {"clip.c": clip, header: f"#define FLOOR {floor}", "spare/other.c": f"#include <{header}>"}
        return server.verify(relu(LOOP, prelude="float clip(float);", kernel={"files": files, "options": options}))

    assert verdict(0)["passed"] and kinds(verdict(1))[0] == "mismatch"


def test_line_ends_do_not_change_the_seed(server):
    seeds = {server.verify(relu(kernel={"files": {"a.h": text}}))["seed"] for text in ("int a;\n", "\ufeffint a;\r\n")}
    assert len(seeds) == 1


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_the_flags_of_a_build_system_are_taken(server, language):
    options = """-DNDEBUG -I inc -isystem /usr/include -include inc/first.h -O3 -fPIE -fvisibility=hidden -Wall -Wextra
        -Wpedantic -Wmissing-declarations -Wdouble-promotion -Werror -Wp,-DSECOND=2 -fdiagnostics-color=always -g
        -ffile-prefix-map=/a/b=. -MD -MT k.o -MF k.o.d -o k.o -c src/k.c -pthread -Wa,--noexecstack""".split()  # noqa: SIM905
    files = {"inc/first.h": "#include <stdint.h>\nvoid kernel(float *, float *, int64_t);\n", "inc/b.h": "#define B 1"}
    kernel = {"language": language, "files": files, "options": options}
    result = server.verify(relu(f"if (B + SECOND == 3) {RELU}", prelude="#include <b.h>", kernel=kernel))
    assert result["passed"], result["summary"]


@pytest.mark.parametrize("options", [["-I/etc"], ["-I", "../.."], ["-include"], ["-Wp,-MD,x"], ["-Wl,-T,x"], ["@x"]])
def test_flags_that_leave_the_project_are_refused(server, options):
    (error,) = server.post("/verify", json=relu(kernel={"options": options})).json()["errors"]
    assert error["field"] == "kernel.options[0]"


UNDEFINED = """void log_it(int); extern float table[]; __attribute__((visibility("hidden"))) extern int level;
void never_called(void); void other(void) { never_called(); }"""


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_only_a_symbol_that_is_reached_has_to_resolve(server, language):
    def verdict(limit, statement):
        body = f"if (n < 0) log_it(table[level]);\nif (n > {limit}) {statement};\n{RELU}"
        return server.verify(relu(body, prelude=UNDEFINED, kernel={"language": language}))

    passed = verdict(2000, "log_it(1)")
    assert passed["passed"] and "log_it" in passed["build"]["log"] and "never_called" not in passed["build"]["log"]
    for statement, name in [("log_it(1)", "log_it"), ("out[0] = table[65535]", "table")]:
        result = verdict(1000, statement)
        assert kinds(result) == ["build_error"] and f"it reached {name}" in result["summary"]
    assert kinds(verdict(1000, "*(volatile float *)&x[n + 99]")) == ["out_of_bounds"]


def test_an_optional_file_has_to_compile_only_if_it_is_reached(server):
    def verdict(limit, optional):
        kernel = {"files": {"lib/log.c": "void log_it(int a) {\n  a = VERSION;\n}"}, "optional_files": optional}
        return server.verify(relu(f"if (n > {limit}) log_it(1);\n{RELU}", prelude=UNDEFINED, kernel=kernel))

    assert verdict(2000, ["lib/log.c"])["passed"]
    for (finding,) in (verdict(1000, ["lib/log.c"])["findings"], verdict(2000, [])["findings"]):
        assert (finding["kind"], finding["file"], finding["line"]) == ("build_error", "lib/log.c", 2)
        assert finding["message"].count("lib/log.c, line 2: 'VERSION' undeclared") == 1


def test_an_entry_that_is_only_declared_does_not_build(server):
    request = relu(kernel={"source": "void elsewhere(float *, float *, long);", "entry": "elsewhere"})
    assert "elsewhere is declared, but not defined" in server.post("/builds", json=request).json()["summary"]


def test_init_runs_once_before_the_entry(server):
    prelude = "static int calls; static void prepare(void) { calls++; }"
    assert server.verify(relu(f"if (calls == 1) {RELU}", prelude=prelude, kernel={"init": "prepare"}))["passed"]


def test_a_sanitizer_names_the_file(server):
    last = "float from_c(float value) {\n  volatile int big = 1 << 30; big *= 4;\n  return value < 0 ? 0 : value;\n}"
    request = relu(LOOP.replace("clip", "from_c"), prelude="float from_c(float);", sanitize=True)
    request["kernel"]["files"] = {"src/last.c": last}
    (finding,) = server.verify(request)["findings"]
    assert (finding["kind"], finding["file"], finding["line"]) == ("undefined_behavior", "src/last.c", 2)


@pytest.fixture(
    scope="module", params=["gcc", pytest.param("clang", marks=[pytest.mark.slow, pytest.mark.needs("clang")])]
)
def compiling(request, server, tmp_path_factory):
    if request.param == "gcc":
        yield server
        return
    compilers = {"KVERIFY_CC": "clang", "KVERIFY_CXX": "clang++"}
    with Server(tmp_path_factory.mktemp("clang"), "--workers", "1", env=compilers) as other:
        yield other


HEAD = "void kernel(float *x, float *out) {\n"
SORT = f"#include <algorithm>\nstruct no {{}};\n{HEAD}  no a[2];\n  std::max(a[0], a[1]);\n}}\n"


@pytest.mark.parametrize(
    ("kernel", "file", "lines", "said"),
    [
        ({"source": f"{HEAD}  out[0] = x[0];\n"}, None, (2,), "expected"),
        ({"source": f"{HEAD}  out[0] = x[0];\n", "language": "cpp"}, None, (2,), "expected '}'"),
        ({"source": f"\ntypedef float div_t;\n#include <stdlib.h>\n{HEAD}}}"}, None, (3,), ".h: "),
        ({"source": SORT, "language": "cpp"}, None, (5,), ".h: "),
        (
            {"source": f'#include "a/b.h"\n{HEAD}}}', "files": {"a/b.h": "\n\nint a = b;"}},
            "a/b.h",
            (3,),
            "a/b.h, line 3",
        ),
        ({"source": f"{HEAD}}}", "files": {"b.cpp": "\nint a = b;"}}, "b.cpp", (2,), "b.cpp, line 2"),
        ({"source": f'\n#include "b.h"\n{HEAD}}}', "path": "a/k.c"}, None, (2,), "b.h"),
    ],
)
def test_a_build_error_marks_a_line_of_the_submitters(compiling, kernel, file, lines, said):
    (finding,) = compiling.verify({"op": "relu", "shape": [3], "kernel": kernel})["findings"]
    assert finding.get("file") == file and finding["line"] in lines and said in finding["message"], finding
    assert "kernel.args" not in finding["message"]


def test_a_sanitized_build_needs_no_unreached_symbol(compiling):
    reply = compiling.post("/verify", json=relu(f"if (n < 0) log_it(1);\n{RELU}", prelude=UNDEFINED, sanitize=True))
    if "needs the compiler's runtime" in reply.text:
        pytest.skip("this compiler has no sanitizer")
    assert reply.json()["passed"], reply.text
