"""Null, scratch, zeroed outputs, structs, return values, and reads past the end."""

import ctypes

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.backends.forms import Struct, packed_forms
from app.planning.expressions import evaluate
from tests.backends.languages import on_gpu, on_pocl
from tests.support import RELU, kinds, relu

HEADS = {
    "c": ("void", "", "for (long i = 0; i < n; i++)"),
    "cpp": ("void", "", "for (long i = 0; i < n; i++)"),
    "cuda": ("__global__ void", "", "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)"),
    "opencl": ("__kernel void", "__global", "int i = get_global_id(0); if (i < n)"),
}
CLIP = "x[i] < 0 ? 0 : x[i]"


def c_family(test):
    return pytest.mark.parametrize("language", ["c", "cpp", "cuda", on_pocl("opencl")])(test)


def request(language, parameters, body, args, before="", **kernel):
    """`G` in `parameters` is the pointers' address space."""
    mark, space, each = HEADS[language]
    parameters = f"G float *x, G float *out, int n{', ' * bool(parameters)}{parameters}".replace("G", space)
    source = f"{before}\n{mark} run({parameters}) {{\n  {each} {{ {body} }}\n}}\n"
    kernel = {"language": language, "source": source, "args": ["x", "out", "int:x.size", *args], **kernel}
    return {"op": "relu", "shape": [100], "kernel": kernel}


@c_family
def test_null_and_scratch_reach_the_kernel(server, language):
    def verdict(body, room="scratch:float32[x.size]"):
        return server.verify(request(language, "G float *none, G float *room", body, [None, room]))

    through = f"room[i] = {CLIP}; if (!none) out[i] = room[i];"
    result = verdict(through, "scratch:float32[2, next_power_of_2(x.size)]")
    assert result["passed"] and not result["notes"], result["summary"]
    short = verdict(through, "scratch:float32[x.size - 1]")
    assert kinds(short)[0] == "out_of_bounds" and "scratch 1: " in short["summary"]
    added = f"room[i] += {CLIP}; out[i] = room[i];"
    assert not verdict(added)["passed"]
    assert verdict(added, "zeroed:float32[x.size]")["passed"]


@c_family
def test_an_output_is_cleared_only_if_that_is_promised(server, language):
    assert server.verify(request(language, "", f"out[i] += {CLIP};", [], zeroed=["out"]))["passed"]
    assert not server.verify(request(language, "", f"out[i] += {CLIP};", []))["passed"]
    assert not server.verify(request(language, "", f"if (i) out[i] += {CLIP};", [], zeroed=["out"]))["passed"]


@c_family
def test_a_struct_has_the_layout_of_c(server, language):
    before = "typedef struct { char a; long b; struct { short c; float d[2]; } inner; char e; } P;"
    members = "{int8:-1, int64:2 ** 40, {int16:min(3, 4), float32[2]:0.5}, int8:7}"
    fits = "{0}a == -1 && {0}b == 1L << 40 && {0}inner.c == 3 && {0}inner.d[1] == 0.5f && {0}e == 7".format
    body = f"if ({fits('p.')} && {fits('q->')}) out[i] = {CLIP};"
    result = server.verify(request(language, "P p, G const P *q", body, [f"P{members}", f"&{members}"], before))
    assert result["passed"], result["summary"]
    if language != "opencl":  # PoCL checks no size
        short = server.verify(request(language, "P p, const P *q", body, ["P{int8:1}", f"&{members}"], before))
        assert "do not fit the source" in short["summary"]


@pytest.mark.parametrize("language", ["c", "cpp", "cuda"])
def test_a_struct_holds_pointers(server, language):
    before = "typedef struct { int n; float *to, *none; const float **from; } P;"
    body = "if (!p.none) p.to[i] = p.from[1][i] < 0 ? 0 : p.from[1][i];"
    result = server.verify(request(language, "P p", body, ["P{int:1, out, null, &{null, x}}"], before))
    assert result["passed"], result["summary"]


@c_family
def test_a_kernel_may_read_past_its_end_only_as_it_declares(server, language):
    def verdict(body, most):
        return server.verify(request(language, "", body, [], supports={"reads_past_end": most}))

    reading = f"volatile float next = x[i + 4]; out[i] = {CLIP};"
    assert verdict(reading, 16)["passed"]
    assert kinds(verdict(reading, 12)) == ["out_of_bounds"]
    assert kinds(verdict(f"x[n] = 0; out[i] = {CLIP};", 16))[0] in ("out_of_bounds", "data_race")
    # A comparison hides NaN.
    assert not verdict(f"out[i] = x[n] > 1e30f ? 0 : {CLIP};", 16)["passed"]


def test_a_sanitizer_allows_the_declared_reads(server):
    body = f"volatile float next = x[n + 3]; {RELU}"
    assert server.verify(relu(body, kernel={"supports": {"reads_past_end": 16}}, sanitize=True))["passed"]


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("c", "double sum(float *x, int n) { double s = 0; while (n-- > FIRST) s += x[n]; return s; }"),
        ("cpp", "double sum(float *x, int n) { double s = 0; while (n-- > FIRST) s += x[n]; return s; }"),
        ("python", "def total(x, n):\n    return x[FIRST:].sum()"),
    ],
)
def test_a_return_value_is_an_output(server, language, source):
    for first, found in enumerate([[], ["mismatch"]]):
        kernel = {"language": language, "source": source, "args": ["x", "int:x.size"], "defines": {"FIRST": first}}
        assert kinds(server.verify({"op": "reduce_sum", "shape": [50], "kernel": kernel | {"returns": "out"}})) == found


def test_python_gets_none_and_scratch_and_returns_whole_arrays(server):
    source = "def run(x, none, room):\n    room[1] = x.clip(0)\n    return room[1][:N] if none is None else 0"
    kernel = {"language": "python", "source": source, "args": ["x", "null", "scratch:float32[2, 9]"], "returns": "out"}
    results = [server.verify({"op": "relu", "shape": [9], "kernel": kernel | {"defines": {"N": n}}}) for n in (9, 1)]
    assert results[0]["passed"] and "an array of shape [9], got one of shape [1]" in results[1]["summary"]


@pytest.mark.parametrize(("language", "device"), [("triton", "virtual"), on_gpu("triton", "cuda")])
def test_triton_gets_none_and_scratch(server, language, device):
    source = """import triton, triton.language as tl
@triton.jit
def run(x, none, room, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.static_assert(none is None)
    tl.store(room + at, tl.maximum(tl.load(x + at), 0, tl.PropagateNan.ALL))
    tl.store(out + at, tl.load(room + at))
"""
    kernel = {"language": language, "source": source, "args": ["x", None, "scratch:float32[BLOCK]", "out"], "grid": [1]}
    kernel["defines"] = {"BLOCK": "=next_power_of_2(x.size - 3)"}
    result = server.verify({"op": "relu", "shape": [128], "kernel": kernel, "device": device})
    assert result["passed"], result["summary"]


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        ({"args": ["x", "out", "scratch:float32"]}, "expected a type and sizes"),
        ({"args": ["x", "out", "scratch:float32[-1]"]}, "whole numbers"),
        ({"args": ["x", "out", "scratch:float32[2 ** 39, 2 ** 39]"]}, "the limit is"),
        ({"args": ["x", "out", "&{}"]}, "with members"),
        ({"args": ["x", "out", "&{int8[99999999999]:0}"]}, "the limit of 1,000"),
        ({"args": ["x", "out", "&{" * 99 + "x" + "}" * 99]}, "nested more than"),
        ({"args": ["x", "out", "{int:1}"]}, "needs its type"),
        ({"args": ["x", "out", "&{x}"], "language": "opencl"}, "no pointer in a struct"),
        ({"args": ["x", "out", "&{x}"], "language": "python"}, "can't be passed a struct"),
        ({"zeroed": ["x"]}, "kernel.zeroed[0]"),
        ({"zeroed": ["out"], "inplace": {"out": "x"}}, "is in place"),
        ({"returns": "out"}, "among kernel.args too"),
        ({"returns": "out", "args": ["x"]}, "one element"),
        ({"returns": "out", "language": "opencl"}, "means nothing"),
        ({"init": "f", "language": "python"}, "means nothing"),
    ],
)
def test_what_does_not_fit_is_refused(server, kernel, said):
    assert said in server.post("/verify", json=relu(kernel=kernel)).json()["detail"]


def test_next_power_of_2():
    assert [evaluate(f"next_power_of_2({n})", {}, "") for n in (0, 1, 2, 3, 1024, 1025)] == [1, 1, 2, 4, 1024, 2048]


_INTEGERS = {1: ctypes.c_uint8, 2: ctypes.c_uint16, 4: ctypes.c_uint32, 8: ctypes.c_uint64}


@given(st.lists(st.recursive(st.sampled_from([1, 2, 4, 8]), lambda each: st.lists(each, min_size=1)), min_size=1))
def test_structs_are_packed_as_ctypes_packs_them(sizes):
    values = []

    def both(member):
        if isinstance(member, int):
            number = len(values) % 255 + 1
            values.append(number.to_bytes(member, "little"))
            return len(values) - 1, _INTEGERS[member](number)
        forms, made = zip(*map(both, member), strict=True)
        fields = [(f"m{at}", type(each)) for at, each in enumerate(made)]
        return Struct(forms, False, ""), type("S", (ctypes.Structure,), {"_fields_": fields})(*made)

    form, expected = both(sizes)
    assert packed_forms([form], values, None) == [bytes(expected)]
