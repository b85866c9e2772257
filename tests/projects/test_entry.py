"""A file with one kernel needs no entry."""

import pytest

from app.planning.entry import entry_of
from app.schemas.request import VerifyRequest

JIT = "@triton.jit\ndef {}(x):\n    {}\n\n".format


@pytest.mark.parametrize(
    ("language", "source", "entry"),
    [
        ("c", "static float gelu(float v) { return v; }\nvoid forward(float *x) { gelu(*x); }", "forward"),
        ("c", "float gelu(float v) { return v; }\nvoid forward(float *x) { gelu(*x); }", "forward"),
        ("c", "static void gelu(float *x) {}\nvoid other(void) {}", "gelu"),
        ("c", "void gelu(float *x) {}\nvoid kernel(float *x) {}", "kernel"),
        ("c", "static int unused(void) {}\nvoid run(float (*f)(int)) NO_ASAN {}\nint main() { run(0); }", "run"),
        ("c", "static void a(void) {}\nstatic void b(void) { if (1) { a(); } }", "b"),
        (
            "c",
            '#define F(x) void x() {\\\n}\nstruct s { int a; };\nchar *t = "void u() {";\n// void v() {}\nw() {}',
            "w",
        ),
        ("c", "\ufeff#include <a.h>\r\nvoid lacks_its_brace(float *x) {\r\n", "lacks_its_brace"),
        ("c", "void a(void) {}\nvoid b(void) {}", "kernel"),
        ("cpp", "namespace a { namespace { inline int h() {} } namespace b { void run() noexcept {} } }", "a::b::run"),
        ("cpp", "auto t = R\"(\nvoid u() {)\"; auto c = L'{';\n#define A /*\nvoid v() {} */\nvoid run() {}", "run"),
        ("cpp", 'extern "C" {\nstruct S { int f() { return 1; } };\nvoid run() {}\n}', "run"),
        ("cuda", "__device__ float gelu(float) {}\n__global__ void __launch_bounds__(64) k() { gelu(1); }", "k"),
        ("cuda", "__global__ void k() {}\nvoid launch() { k<<<1, 1>>>(); }\nint main() {}", "k"),
        ("triton", JIT("gelu", "pass") + JIT("_forward", "gelu(x)") + "def call(x):\n    _forward[1,](x)", "_forward"),
        ("triton", JIT("k", "pass") + "def gelu(x):\n    k[1,](x)", "k"),
        ("python", "def helper(x):\n    pass\n\ndef run(x):\n    helper(x)", "run"),
    ],
)
def test_the_kernel_is_told_from_its_helpers(language, source, entry):
    request = VerifyRequest(op="gelu", kernel={"language": language, "source": source})
    assert entry_of(request, request.kernel, "gelu") == entry
