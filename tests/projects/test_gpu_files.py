"""Headers and imports in the languages of GPUs, and in TVM."""

import pytest

from tests.backends.languages import on_gpu, on_pocl
from tests.projects.test_arguments import request

CLIP = "float clip(float value) {\n  return value < 0 ? %s : value;\n}\n"


def with_headers(language, floor="0", **fields):
    files = {"src/near.h": "#include <far.h>\n", "inc/far.h": "__device__ " * (language == "cuda") + CLIP % floor}
    kernel = {"files": files, "include": ["inc"], "path": "src/gpu/k.src"}
    return request(language, "", "out[i] = clip(x[i]);", [], '#include "../near.h"', **kernel) | fields


@pytest.mark.parametrize(
    ("language", "device"), [("cuda", "virtual"), on_pocl("opencl", "cpu"), on_gpu("cuda", "cuda")]
)
def test_headers_are_found_and_their_errors_named(server, language, device):
    result = server.verify(with_headers(language, device=device))
    assert result["passed"], result["summary"]
    (finding,) = server.verify(with_headers(language, "unknown", device=device))["findings"]
    assert (finding["kind"], finding["file"], finding["line"]) == ("build_error", "inc/far.h", 2)


@pytest.mark.needs("oclgrind")
def test_oclgrind_finds_the_headers_too(server):
    result = server.verify(with_headers("opencl", sanitize=True))
    assert result["passed"], result["summary"]


@pytest.mark.needs("pocl-opencl-icd")
def test_opencl_may_be_kept_in_a_raw_string(server):
    kernel = {"files": {"common.opencl": f'// Licence\nR"(\n{CLIP % "FLOOR"})"\n'}}
    kernel["options"] = ["-include", "common.opencl", "-D", "FLOOR=0"]
    result = server.verify(request("opencl", "", "out[i] = clip(x[i]);", [], **kernel))
    assert result["passed"], result["summary"]


@pytest.mark.needs("pocl-opencl-icd")
def test_a_kernel_for_half_is_no_obstacle_to_its_neighbour(server):
    before = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    kernel void other(global half *x, global half *out, int n) { // }
      if (n) { half4 some = x[0]; out[0] = some.x; }
    }"""
    result = server.verify(request("opencl", "", "out[i] = x[i] < 0 ? 0 : x[i];", [], before, entry="run"))
    assert result["passed"], result["summary"]


@pytest.mark.parametrize("for_the_host", [["-Xcompiler", "-fPIC"], ["--compiler-options", "-fpic"]])
def test_a_flag_for_the_hosts_compiler_leaves_the_next_flag_alone(server, for_the_host):
    body = "out[i] = x[i] < 0 ? FLOOR : x[i];"
    result = server.verify(request("cuda", "", body, [], options=[*for_the_host, "-DFLOOR=0", *for_the_host]))
    assert result["passed"], result["summary"]


def test_a_cuda_source_without_its_last_brace_is_told_so(server):
    unclosed = request("cuda", "", "if (n) {", [])
    (finding,) = server.verify(unclosed)["findings"]
    assert finding["line"] == 2 and "never closed" in finding["message"]


def test_an_error_in_a_cuda_library_marks_the_line_that_used_it(server):
    before = "#include <cuda/std/utility>\n"
    (finding,) = server.verify(request("cuda", "", "cuda::std::pair<void, int> no;", [], before))["findings"]
    assert finding["line"] == 4, finding


@pytest.mark.parametrize(("language", "device"), [("triton", "virtual"), on_gpu("triton", "cuda")])
def test_triton_imports_a_function_and_names_its_errors(server, language, device):
    imports = "import triton, triton.language as tl\n"
    source = f"""{imports}from .rows import clip
@triton.jit
def run(x, out):
    tl.store(out + tl.arange(0, 64), clip(tl.load(x + tl.arange(0, 64))))
"""

    def verdict(floor):
        files = {"lib/rows.py": f"{imports}@triton.jit\ndef clip(v):\n    return tl.where(v < 0, {floor}, v)\n"}
        kernel = {"language": language, "source": source, "grid": [1], "files": files, "path": "lib/relu.py"}
        return server.verify({"op": "relu", "shape": [64], "kernel": kernel, "device": device})

    assert verdict("0.0")["passed"]
    (finding,) = verdict("unknown")["findings"]
    assert (finding["file"], finding["line"]) == ("lib/rows.py", 4)


def test_tvm_imports_a_function(server):
    files = {"rows.py": "from tvm import te\n\ndef clip(v):\n    return te.if_then_else(v < 0, 0.0, v)\n"}
    source = "from rows import clip, te\n\ndef run(x):\n    return te.compute(x.shape, lambda i: clip(x[i]))\n"
    result = server.verify(
        {"op": "relu", "shape": [9], "kernel": {"language": "tvm", "source": source, "files": files}}
    )
    assert result["passed"], result["summary"]
