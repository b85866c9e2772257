"""Prebuilt shared libraries."""

import hashlib
import json
import subprocess

import pytest

from tests.support import kinds

ARGS = ["x", "out", "int64:x.size"]
RELU = "void %s(float *x, float *out, long n) { while (n--) out[n] = %s; }\n"


@pytest.fixture
def built(tmp_path):
    def build(source, name="libk.so", *flags):
        command = ["cc", "-w", "-shared", "-fPIC", "-x", "c", "-", "-x", "none", "-o", name, *flags]
        subprocess.run(command, input=source.encode(), cwd=tmp_path, check=True)
        return (tmp_path / name).read_bytes()

    return build


def post(server, *libraries, kernel=None, **fields):
    spec = {"op": "relu", "shape": [100], "kernel": {"args": ARGS, **(kernel or {})}, **fields}
    parts = [("spec", json.dumps(spec)), *(("library", each) for each in libraries)]
    return server.post("/verify", files=parts).json()


def test_a_library_gets_a_true_verdict_and_is_kept_by_its_hash(server, built):
    right = built(RELU % ("tanh", "n > 1000 ? nowhere() : x[n] < 0 ? 0 : x[n]"))  # named like one of the C library's
    assert post(server, right)["passed"]
    by_id = {"args": ARGS, "library": hashlib.sha256(right).hexdigest()}
    assert server.verify({"op": "relu", "shape": [7], "kernel": by_id})["passed"]
    assert "nowhere" in server.verify({"op": "relu", "shape": [2000], "kernel": by_id})["summary"]
    assert kinds(post(server, built(RELU % ("tanh", "x[n]")))) == ["mismatch"]
    assert kinds(post(server, built(RELU % ("tanh", "x[n + 1]"))))[0] == "out_of_bounds"


def test_a_library_may_lack_what_the_entry_never_reaches(server, built):
    source = "extern float table[];" + RELU % ("run", "n > 1000 ? table[n] + nowhere() : x[n] < 0 ? 0 : x[n]")
    library = built(source, "libk.so", "-Wl,-z,now")
    assert post(server, library)["passed"]
    assert "it reached table, which nothing defines" in post(server, library, shape=[2000])["summary"]


def test_a_library_may_need_another_and_a_source_may_call_it(server, built):
    base = built("float clip(float v) { return v < 0 ? 0 : v; }", "libbase.so", "-Wl,-soname,libbase.so.1")
    top = built("float clip(float);" + RELU % ("relu", "clip(x[n])"), "libtop.so", "libbase.so")
    assert post(server, top, base)["passed"]
    assert "libbase.so.1" in post(server, top)["summary"]
    unlinked = built("float clip(float);" + RELU % ("relu", "clip(x[n])"))
    source = "void relu(float *, float *, long); float clip(float v) { return v < 0 ? 0 : v; }"
    assert post(server, unlinked, kernel={"source": source, "entry": "relu"})["passed"]
    assert post(server, base, kernel={"source": "float clip(float);" + RELU % ("kernel", "clip(x[n])")})["passed"]


def test_a_library_takes_every_kind_of_argument(server, built):
    library = built("""static int ready; void prepare(void) { ready = 1; }
        struct row { float *x; int n; };
        float total(struct row row, void *none, double scale) {
          double sum = 0; while (ready && !none && row.n--) sum += row.x[row.n]; return sum * scale; }""")
    kernel = {"entry": "total", "init": "prepare", "args": ["{x, int:x.size}", None, "double:1"], "returns": "out"}
    result = post(server, library, kernel=kernel, op="reduce_sum")
    assert result["passed"], result


def test_what_is_wrong_with_a_library_is_named(server, built):
    two = built(RELU % ("one", "0") + RELU % ("other", "0"))
    assert "expected a shared library" in post(server, b"int a;")["detail"]
    assert "cut short" in post(server, two[:1000])["detail"]
    assert "kernel.entry: is required" in post(server, two)["detail"]
    assert "exports no function" in post(server, two, kernel={"entry": "third"})["detail"]
    assert "can't be instrumented" in post(server, two, kernel={"entry": "one"}, sanitize=True)["detail"]
    unknown = {"op": "relu", "shape": [7], "kernel": {"library": "0" * 64}}
    assert "no upload has the id" in server.post("/verify", json=unknown).json()["detail"]
