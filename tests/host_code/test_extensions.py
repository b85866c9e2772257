"""`load_inline` and `load` in a PyTorch kernel, through the service. Each build takes seconds, so there are few."""

import pytest

from tests.support import eventually, kinds

pytestmark = pytest.mark.slow

EXTENSION = '''import torch
from torch.utils.cpp_extension import load_inline

cuda = """
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <cooperative_groups.h>
#define DEVICE __device__ __forceinline__
namespace cg = cooperative_groups;
__constant__ float factor[2];
namespace {
struct Clamp {
  float low;
  template <class T> __device__ T operator()(T x) const { return (float)x < low ? T(__fmul_rn(factor[0], 0)) : x; }
};
DEVICE int place() { return blockIdx.x * blockDim.x + cg::this_thread_block().thread_rank(); }
template <class T> static __global__ void __launch_bounds__(128) clamp(const T *__restrict__ x, T *out, int n) {
  if (place() < n) out[place()] = Clamp{0}(x[place()]);
}
}
__global__ void scale(torch::PackedTensorAccessor32<float, 1, torch::RestrictPtrTraits> out) {
  if (place() < out.size(0)) out[place()] *= factor[1];
}
static torch::Tensor kept;

torch::Tensor relu(torch::Tensor x, std::string how) {
  TORCH_CHECK(x.is_cuda() && x.device().type() == torch::kCUDA, "x must be on the GPU");
  TORCH_CHECK(how != "refuses", "this size is not supported");
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  if (how == "keeps its answer" && kept.defined()) return kept;
  auto out = torch::empty({x.numel()}, torch::dtype(x.scalar_type()).device(torch::kCUDA));
  int n = x.numel() + (how == "goes too far") - (how == "stops short"), grid = max(1, (n + 127) / 128);
  auto stream = how == "uses the pool" ? at::cuda::getStreamFromPool() : at::cuda::getCurrentCUDAStream();
  float factors[] = {1, 1};
  if (how == "moves its tensors") {
    out = torch::zeros({x.numel()}).to(x.device());
    x = torch::from_blob(std::vector<float>(n).data(), {n}).cuda().copy_(x.cpu());
    C10_CUDA_CHECK(cudaSetDevice(x.get_device()));
  }
  C10_CUDA_CHECK(cudaMemcpyToSymbol(factor, factors, sizeof factors));
  if (how == "forgets the device") out = torch::zeros({x.numel()}, x.scalar_type());
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "relu", [&] {
    clamp<scalar_t><<<grid, 128, 0, stream>>>(x.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), n);
  });
  if (x.scalar_type() == torch::kFloat)
    scale<<<grid, 128, 0, stream>>>(out.packed_accessor32<float, 1, torch::RestrictPtrTraits>());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return kept = out;
}
"""
module = load_inline(
    "relu", "torch::Tensor relu(torch::Tensor, std::string);", cuda, functions=["relu"],
    extra_cuda_cflags=["-O3", "-gencode arch=compute_90,code=sm_90", "--ptxas-options=-v"], extra_cflags=[""],
)


def kernel(x):
    with torch.cuda.stream(torch.cuda.Stream() if HOW == "is called on a side stream" else None):
        return module.relu(x, HOW)
'''


def relu(source, dtype="float32", device="virtual", **kernel):
    kernel = {"language": "torch", "source": source, **kernel}
    return {"op": "relu", "shape": [300], "dtype": dtype, "device": device, "kernel": kernel}


def verified(server, spec):
    """The first build also compiles PyTorch's headers."""
    job = server.enqueue(spec)
    return eventually(lambda: (result := server.result(job))["status"] not in ("queued", "running") and result, 900)


@pytest.mark.parametrize(("dtype", "how"), [("float16", "right"), ("float32", "moves its tensors")])
def test_an_inline_extension_passes_and_is_built_by_halves(server, dtype, how):
    result = verified(server, relu(EXTENSION, dtype, defines={"HOW": how}))
    assert result["passed"], result["summary"]
    launched = [each["name"] for each in result["activity"]["launches"]]
    assert launched[0] == f"anonymous::clamp<{'float' if dtype == 'float32' else 'c10::Half'}>"


@pytest.mark.parametrize(
    ("how", "kind", "said"),
    [
        ("goes too far", "out_of_bounds", "line 19: x: read 1 element past its end"),
        ("stops short", "mismatch", "in the last element"),
        ("keeps its answer", "nondeterministic", "is state kept?"),
        ("uses the pool", "data_race", "scale left on a side stream"),
        ("is called on a side stream", "data_race", "scale left on a side stream"),
        ("refuses", "crash", "this size is not supported"),
        ("forgets the device", "crash", "on the host"),
    ],
)
def test_a_fault_in_an_extension_is_named(server, how, kind, said):
    result = verified(server, relu(EXTENSION, defines={"HOW": how}))
    assert kinds(result)[:1] == [kind] and said in result["summary"], result["summary"]


def test_a_compile_error_has_its_line_in_the_python_and_cannot_be_caught(server):
    source = '''from torch.utils.cpp_extension import load_inline
cpp = """
int twice(int x) { \\
  return 2 * x; }
int thrice(int x) { return 3 * y; }
"""
try:
    load_inline("broken", cpp, no_implicit_headers=True)
except BaseException:
    pass
def kernel(x): return x.relu()
'''
    result = verified(server, relu(source))
    assert (kinds(result), result["findings"][0]["line"]) == (["build_error"], 5), result["summary"]
    assert "'y' was not declared" in result["summary"] and "error" in result["build"]["log"]


def test_load_builds_the_projects_files_once(server):
    files = {
        "csrc/relu.cpp": '#include "limit.h"\nextern "C" float relu(float x) { return x < LIMIT ? 0 : x; }',
        "include/limit.h": "#define LIMIT 0",
    }
    source = """import ctypes
from torch.utils.cpp_extension import load
relu = ctypes.CDLL(load("own", ["csrc/relu.cpp"], extra_include_paths=["include"], is_python_module=False)).relu
relu.restype, relu.argtypes = ctypes.c_float, [ctypes.c_float]
def kernel(x): return x.clone().apply_(relu)
"""
    first, again = (verified(server, relu(source, device="cpu", files=files)) for _ in range(2))
    assert first["passed"] and again["passed"], first["summary"]
    assert (first["build"]["cached"], again["build"]["cached"]) == (False, True)
    changed = verified(server, relu(source, device="cpu", files=files | {"include/limit.h": "#define LIMIT 1"}))
    assert kinds(changed)[0] == "mismatch"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ('"", extra_cflags=["-fplugin=./own.so"]', "extra_cflags"),
        ('"", "", extra_cuda_cflags=["-Xcompiler", "-B."]', "extra_cuda_cflags"),
        ('"", extra_ldflags=["-Wl,-T,script"]', "extra_ldflags"),
    ],
)
def test_a_flag_that_is_not_taken_is_an_error(server, arguments, said):
    source = f'from torch.utils.cpp_extension import load_inline\nload_inline("own", {arguments})'
    result = verified(server, relu(source))
    assert result["status"] == "error" and said in result["summary"], result["summary"]
