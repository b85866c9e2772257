"""What is done to an extension's text before it is compiled."""

import pytest

from app.backends.nvcc.bindings import only_binds
from app.backends.nvcc.halves import cut
from app.backends.runtimes.pytorch.inline_lines import with_lines_of


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize(
    ("source", "device", "host"),
    [
        ("void run() { constexpr int TILE = 16; }", "", ...),
        ("constexpr int twice(int x) { return 2 * x; }", ..., ...),
        ("__host__ __device__ int twice(int x) { return 2 * x; }", ..., ...),
        ("template <int N = 4> __device__ int scaled(int x) { return N * x; }", ..., ""),
        ("const float TABLE[] = {1, 2};\nusing real = at::Half;", ..., ...),
        ("int calls = 0;\nconst auto options = torch::dtype(torch::kFloat);", "", ...),
        ("extern __shared__ float room[];", ..., ""),
        ('// __global__ {\nvoid say() { puts("__device__ }"); }', "// __global__ {", ...),
        ("__global__ void k() {\n#define N 4\n#pragma unroll\n}", ..., "void k();\n#define N 4"),
        ("struct Op : torch::autograd::Function<Op> { static void f() {} };", "", ...),
        ("void f() { a::k<T, g<2>><<<x >> 1, 2>>>(p); }", "", "void f() { PUSH(x >> 1, 2) a::k<T, g<2>>(p); }"),
    ],
)
def test_each_half_gets_its_own_and_no_line_moves(source, device, host):
    halves = cut(source)
    plain_host = halves.host.replace("__cudaPushCallConfiguration", "PUSH").replace("? (void)0 :", "")
    for got, expected in ((halves.device, device), (plain_host, host)):
        assert squeezed(got) == squeezed(source if expected is ... else expected)
        assert got.count("\n") == source.count("\n")


DEFINED = "torch::Tensor relu(torch::Tensor x) { return x; }  // relu"
DECLARED = '#include <torch/extension.h>\n#line 3 "k.py"\ntorch::Tensor relu(const torch::Tensor &x);'


@pytest.mark.parametrize(
    ("cpp", "cuda", "joins"),
    [
        (DECLARED, DEFINED, True),
        (f"{DECLARED} std::vector<at::Tensor> both(at::Tensor, int);", f"{DEFINED}\nauto both(T, int) {{}}", True),
        (DECLARED.partition("\n")[2], DEFINED, False),
        (f"#define TILE 16\n{DECLARED}", DEFINED, False),
        (f"#include <map>\n{DECLARED}", DEFINED, False),
        (f"{DECLARED} using namespace std;", DEFINED, False),
        (f"{DECLARED} int twice(int x) {{ return 2 * x; }}", DEFINED, False),
        (DECLARED.replace("&x", "&x, int n = 1"), DEFINED, False),
        (DECLARED, f"void first(torch::Tensor x) {{ relu(x); }} {DEFINED}", False),
        (DECLARED, f"inline {DEFINED}", False),
    ],
)
def test_bindings_join_the_hosts_half_only_where_that_can_hide_no_error(cpp, cuda, joins):
    module = (
        '\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {\nm.def("relu", torch::wrap_pybind_function(relu), "relu");\n}'
    )
    assert only_binds(cpp + module, cuda) == joins


def test_lines_count_in_the_python_past_escapes_and_fields():
    python = 'size = 4\nsource = f"""\nint a[{size}];\nint b = \\\n  1;\nint c() {{ return 0; }}\n"""\n'
    names = {}
    exec(python, names)
    numbered, number = {}, 0
    for line in with_lines_of("k.py", python, "#include <x>\n" + names["source"]).split("\n"):
        number = int(line.split()[1]) - 1 if line.startswith("#line") else number + 1
        numbered[line] = number
    assert (numbered["int b =   1;"], numbered["int c() { return 0; }"]) == (4, 6)
