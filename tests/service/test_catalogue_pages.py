"""Finding an op, reading about it, and starting a kernel for it."""

import subprocess

import pytest

import ops
from app.backends.registry import installed
from app.planning.arguments import parse_args
from app.planning.signature import Scope
from app.planning.starters import starters
from app.schemas.kernel import Kernel
from app.settings import Settings
from ops.search import search
from tests.support import ROOT, kinds


@pytest.mark.parametrize(
    ("text", "best"),
    [
        ("LayerNorm", "layer_norm"),
        ("rope", "rotary_embedding"),
        ("flash attention", "attention"),
        ("sdpa", "attention"),
        ("gqa", "grouped_query_attention"),
        ("rms-norm backward", "rms_norm_grad"),
        ("sofmax", "softmax"),
        ("adam", "apply_adam"),
        ("euclidean", "cosine_similarity"),
    ],
)
def test_the_search_finds_what_is_meant_first(text, best):
    assert search(text)[0].name == best


def test_a_search_for_nonsense_finds_nothing():
    assert search("zqzq") == []


def test_an_ops_tensors_are_described(server):
    tensors = server.get("/ops/matmul").json()["tensor_details"]
    assert [each["axes"] for each in tensors.values()] == [["a_0", "a_1"], ["a_1", "b_1"], ["a_0", "b_1"]]
    assert (tensors["a"]["combined_axes"], tensors["out"]["dtypes"]["int8"]) == ([1], "int32")
    assert server.get("/ops/embedding").json()["tensor_details"]["ids"]["domain"] == "indices below table.shape[0]"


@pytest.mark.parametrize(("language", "compiler"), [("c", "cc"), ("cpp", "c++")])
def test_every_ops_starter_compiles_and_is_given_every_attr(language, compiler):
    backend, sources = installed(Settings())[language], []
    for op in ops.catalogue():
        case = ops.Case.of(op, dtype="float32" if "float32" in op.dtypes else op.dtypes[0], **op.example)
        kernel = Kernel(**starters(case, {language: backend})[language])
        scope = Scope(case, kernel, backend)
        scalars = [each for each in parse_args(kernel.args, case, kernel, backend)[0] if each.expression]
        assert all(isinstance(each.scalar(scope), int | float) for each in scalars)
        assert all(any(name in each.expression for each in scalars) for name in op.attrs), op.name
        sources += [
            *(f"#undef {name}\n#define {name} {value}" for name, value in scope.defines().items()),
            kernel.source,
        ]
    command = [
        compiler,
        "-fsyntax-only",
        "-Werror",
        f"-I{ROOT / 'app/backends/c'}",
        "-x",
        language.replace("p", "+"),
        "-",
    ]
    compiled = subprocess.run(command, input="\n".join(sources), capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "int8"])
def test_a_starter_follows_the_dtype(server, dtype):
    op = server.get("/ops/abs").json()
    kernel, request = op["starters"]["c"], op["example"] | {"dtype": dtype}
    assert kinds(server.verify(request | {"kernel": kernel})) == ["unwritten_output"]
    body = "for (int i = 0; i < x_0 * x_1; i++) KV_STORE(out[i], (__typeof__(+KV_LOAD(x[i])))fabs(KV_LOAD(x[i]))); //"
    assert server.verify(request | {"kernel": kernel | {"source": kernel["source"].replace("// Write", body)}})[
        "passed"
    ]
