import uuid

import pytest

from tests.support import RELU, Server, relu


def unique(**fields):
    return relu(f"// {uuid.uuid4()}\n{RELU}", **fields)


def test_a_build_is_reused_until_anything_in_it_changes(server):
    request = unique()
    assert not server.verify(request)["build"]["cached"]
    assert server.verify(request | {"shape": [77], "seed": 5})["build"]["cached"]
    for change in ({"defines": {"UNUSED": 1}}, {"options": ["-O1"]}, {"language": "cpp"}):
        assert not server.verify(request | {"kernel": request["kernel"] | change})["build"]["cached"]


@pytest.mark.slow
def test_the_cache_keeps_to_its_limit_and_survives_damage(tmp_path):
    with Server(tmp_path, "--workers", "1", env={"KVERIFY_BUILD_CACHE_SIZE": "60kB"}) as small:
        for request in (unique() for _ in range(8)):
            small.verify(request)
        entries = list((tmp_path / "builds").iterdir())
        assert 0 < sum(entry.stat().st_size for entry in entries) <= 60_000
        assert small.verify(request)["build"]["cached"]
        assert small.verify(relu())["passed"]
        assert small.verify(relu())["build"]["cached"]  # which is now the one in memory
        for entry in (tmp_path / "builds").iterdir():
            entry.write_bytes(entry.read_bytes()[:2000])
        again = small.verify(request)
        assert again["passed"] and not again["build"]["cached"]


def test_defines_and_scalars_reach_the_kernel(server):
    source = """#include <stdint.h>
    static void kernel(T *x, T *out, int32_t n, _Float16 half, double third, uint64_t large, _Bool flag) {
      if (half != 0.5 || third != 1 / 3.0 || large != 1UL << 63 || !flag || TILES != 4 || LIMIT != 2.5) return;
      for (int i = 0; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];
    }"""
    args = ["x", "out", "int:x.size", "half:0.5", "double:1 / 3", "uint64:2 ** 63", "bool:TILES > 3"]
    defines = {"TILES": "=cdiv(x.shape[-1], TILE)", "TILE": "8", "T": "=x.ctype", "LIMIT": 2.5}
    result = server.verify(
        {"op": "relu", "shape": [25], "kernel": {"source": source, "args": args, "defines": defines}}
    )
    assert result["passed"], result["summary"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_a_cpp_template_in_a_namespace_needs_no_wrapper(server, dtype):
    source = """#include <vector>
    namespace nn { template <class E> void relu(const E *x, E *out, long n) {
      std::vector<E> copy(x, x + n);
      for (long i = 0; i < n; i++) out[i] = copy[i] < 0 ? E(0) : copy[i];
    } }"""
    kernel = {"language": "C++", "source": source, "entry": "nn::relu<T>", "defines": {"T": "=x.ctype"}}
    result = server.verify(relu(dtype=dtype, kernel=kernel))
    assert result["passed"], result["summary"]


def test_an_in_place_kernel_needs_only_its_input(server):
    source = "void kernel(float *x, long n) { for (long i = 0; i < n; i++) if (x[i] < 0) x[i] = 0; }"
    assert server.verify(relu(kernel={"source": source, "args": ["x", "int64:x.size"], "inplace": {"out": "x"}}))[
        "passed"
    ]
