"""CUDA with host code, on the virtual GPU, through the service."""

import pytest

from app.backends.cuda import toolkit
from tests.gpu.stand_in.machine import serving
from tests.support import kinds

pytestmark = pytest.mark.slow

KERNELS = """#include <cstdio>
#include <cstdlib>
#define CHECK(call) if ((call) != cudaSuccess) exit(1)
template <class T> __global__ void clamp(const T *x, T *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] < 0 ? 0 : x[i];
}
__constant__ float factor;
__global__ void scale(const float *x, float *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] * factor;
}
"""
# One build serves all of these: an argument chooses.
BODIES = {
    "two launches through its own memory": (
        "clamp<<<grid, 128>>>(x, room, n); scale<<<grid, 128>>>(room, out, n);",
        None,
    ),
    "streams that an event orders": (
        "clamp<<<grid, 128, 0, a>>>(x, room, n); cudaEventRecord(done, a); cudaStreamWaitEvent(b, done);"
        "scale<<<grid, 128, 0, b>>>(room, out, n); cudaEventRecord(done, b); cudaStreamWaitEvent(0, done);",
        None,
    ),
    "a blocking stream, which the default one waits for": (
        "cudaStreamCreate(&a); clamp<<<grid, 128, 0, a>>>(x, out, n); return;",
        None,
    ),
    "copies by way of the host": (
        "clamp<<<grid, 128>>>(x, room, n); std::vector<float> host(n);"
        "CHECK(cudaMemcpy(host.data(), room, 4 * n, cudaMemcpyDeviceToHost));"
        "CHECK(cudaMemcpyAsync(out, host.data(), 4 * n, cudaMemcpyHostToDevice)); host.assign(n, 7);",
        None,
    ),
    "a grid from the device's properties": (
        "cudaDeviceProp p; CHECK(cudaGetDeviceProperties(&p, 0)); clamp<<<p.multiProcessorCount, 32>>>(x, out, n);",
        None,
    ),
    "an empty grid, which is only an error code": (
        "clamp<<<0, 128>>>(x, out, n); if (cudaGetLastError()) clamp<<<grid, 128>>>(x, out, n);",
        None,
    ),
    "work left on a side stream": (
        "clamp<<<grid, 128, 0, a>>>(x, out, n); return;",
        "clamp<float> left on a non-blocking",
    ),
    "a missing event": (
        "clamp<<<grid, 128, 0, a>>>(x, room, n); scale<<<grid, 128, 0, b>>>(room, out, n); cudaDeviceSynchronize();",
        "a race, or memory never initialised",
    ),
    "memory that was never cleared": ("scale<<<grid, 128>>>(room, out, n);", "a race, or memory never initialised"),
    "too small an allocation": (
        "cudaMalloc(&room, n); clamp<<<grid, 128>>>(x, room, n);",
        "line 6: a write of 4 bytes goes past the end of the memory from cudaMalloc",
    ),
    "a read past a tensor": ("clamp<<<grid, 128>>>(x + 1, out, n);", "line 6: x: read 1 element past its end"),
    "too long a memset": ("CHECK(cudaMemset(out, 0, 4 * n + 4));", "out: write 1 element past its end"),
    "a use after free": ("cudaFree(room); clamp<<<grid, 128>>>(x, room, n);", "line 6: a write of 4 bytes"),
    "a device pointer read on the host": ('printf("%f", x[0]);', "device pointer"),
    "a host pointer given to a kernel": (
        "clamp<<<grid, 128>>>((float *)calloc(n, 4), out, n);",
        "line 6: a read of 4 bytes at address",
    ),
    "too large a block": ("clamp<<<1, 2048>>>(x, out, n);", "block: expected sizes"),
    "shared memory that was not asked for": ("clamp<<<grid, 128, 65536>>>(x, out, n);", "cudaFuncSetAttribute"),
    "static and dynamic shared memory that fit together": ("staged<<<grid, 128, 16 << 10>>>(x, out, n);", None),
    "static and dynamic shared memory that don't": (
        "staged<<<grid, 128, 17 << 10>>>(x, out, n);",
        "cudaFuncSetAttribute",
    ),
    "static and dynamic shared memory that was asked for": (
        "CHECK(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 17 << 10));"
        "staged<<<grid, 128, 17 << 10>>>(x, out, n);",
        None,
    ),
    "a grid's barrier in a cooperative launch": (
        "void *args[] = {&x, &out, &n}; CHECK(cudaLaunchCooperativeKernel((void *)together, grid, 128, args));",
        None,
    ),
    "a grid's barrier in a launch with that attribute": (
        "cudaLaunchAttribute all[2] = {{cudaLaunchAttributePriority}, {cudaLaunchAttributeCooperative}};"
        "all[1].val.cooperative = 1; cudaLaunchConfig_t how = {dim3(grid), dim3(128), 0, 0, all, 2};"
        "CHECK(cudaLaunchKernelEx(&how, together, x, out, n));",
        None,
    ),
    "a grid's barrier in a plain launch": ("together<<<grid, 128>>>(x, out, n);", "cudaLaunchCooperativeKernel"),
    "a copy within the device, which the host does not wait for": (
        "CHECK(cudaMemcpy(room, x, 4 * n, cudaMemcpyDeviceToDevice));"
        "clamp<<<grid, 128, 0, a>>>(room, out, n); cudaDeviceSynchronize();",
        "a race, or memory never initialised",
    ),
    "an exit": ("exit(3);", "exit(3)"),
    "cuBLAS": ("cublasSscal(handle, n, &one, out, 1);", "error: cublasSscal"),
    "a function that no file defines": ("elsewhere(n);", "error: elsewhere(int)"),
    "a part of the runtime that is missing": ("cudaGraph_t g; cudaGraphCreate(&g, 0);", "error: cudaGraphCreate"),
}
CASES = "".join(f"  if (which == {at}) {{ {body} }}\n" for at, (body, _) in enumerate(BODIES.values()))
LAUNCHER = f"""{KERNELS}#include <vector>
#include <cublas_v2.h>
#include <nvtx3/nvToolsExt.h>
#include <cooperative_groups.h>
__global__ void staged(const float *x, float *out, int n) {{
  __shared__ volatile float tile[8192];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {{ tile[i] = x[i]; out[i] = tile[i] < 0 ? 0 : tile[i]; }}
}}
__global__ void together(const float *x, float *out, int n) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  cooperative_groups::this_grid().sync();
  if (i < n) out[i] = x[i] < 0 ? 0 : x[i];
}}
void elsewhere(int);
cublasHandle_t handle = nullptr;
float one;
void setup() {{ one = 1; if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) exit(1); }}
void relu(const float *x, float *out, int n, int which, cudaStream_t unused = 0) {{
  nvtxRangePushA("relu");
  int grid = (n + 127) / 128;
  float *room;
  cudaStream_t a, b;
  cudaEvent_t done;
  CHECK(cudaMalloc(&room, 4 * n));
  CHECK(cudaMemcpyToSymbol(factor, &one, 4));
  CHECK(cudaEventCreate(&done));
  for (auto each : {{&a, &b}}) CHECK(cudaStreamCreateWithFlags(each, cudaStreamNonBlocking));
{CASES}  CHECK(cudaFree(room));
}}
int main() {{ return 1; }}
"""


def relu(source, *more_args, **kernel):
    kernel = {"language": "cuda", "source": source, "args": ["x", "out", "int32:x.size", *more_args], **kernel}
    return {"op": "relu", "shape": [1155], "device": "virtual", "kernel": kernel}


@pytest.mark.parametrize("name", BODIES)
def test_a_launcher_gets_a_true_verdict(server, name):
    result = server.verify(relu(LAUNCHER, f"int32:{list(BODIES).index(name)}", init="setup"))
    expected = BODIES[name][1]
    status = "passed" if not expected else "error" if expected.startswith("error: ") else "failed"
    assert result["status"] == status, result["summary"]
    assert (expected or "").removeprefix("error: ") in result["summary"]


def test_a_global_entry_builds_beside_host_code(server):
    result = server.verify(relu(LAUNCHER, entry="clamp<REAL>", defines={"REAL": "float"}))
    assert result["passed"], result["summary"]


def test_on_a_real_gpu_it_gets_device_pointers_and_sees_no_other_process(tmp_path):
    """NVIDIA's runtime loads, but can't work on the stand-in driver. So this launcher goes to the driver itself."""
    source = f"""{KERNELS}#include <dlfcn.h>
#include <unistd.h>
#include <string>
#include <vector>
void relu(const float *x, float *out, int n) {{
  if (n < 0) clamp<<<1, 1>>>(x, out, n);
  if (fopen(("/proc/" + std::to_string(getppid()) + "/cmdline").c_str(), "r") && getppid()) abort();
  auto copy = [](const char *name, const void *to, const void *from, size_t size) {{
    int (*function)(const void *, const void *, size_t);
    auto find = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    ((int (*)(const char *, void *, int, long, void *))find)(name, &function, 12000, 0, nullptr);
    function(to, from, size);
  }};
  std::vector<float> host(n);
  copy("cuMemcpyDtoH", host.data(), x, 4 * n);
  for (float &each : host) each = each < 0 ? 0 : each;
  copy("cuMemcpyHtoD", out, host.data(), 4 * n);
}}"""
    with serving(tmp_path, version=1000 * toolkit.major()) as gpu:
        result = gpu.verify(relu(source) | {"device": "gpu", "benchmark": True})
        refusal = gpu.post("/verify", json=relu(source) | {"device": "gpu", "sanitize": True})
    assert result["passed"] and result["unchecked"] and "own process" in result["timing"]["clock"], result["summary"]
    assert refusal.status_code == 422


def test_a_project_is_linked_and_a_fault_has_its_file(server):
    files = {
        "lib/api.h": "void run(const float *x, float *out, int n);",
        "src/run.cu": f'{KERNELS}#include "api.h"\n'
        "void run(const float *x, float *out, int n) { clamp<<<n, 1>>>(x, out + 1, n); }\nint main() {}",
    }
    source = '#include "api.h"\nvoid relu(const float *x, float *out, int n) { run(x, out, n); }\nint main() {}'
    result = server.verify(relu(source, files=files, include=["lib"]))
    expected = {"kind": "out_of_bounds", "tensor": "out", "file": "src/run.cu", "line": 6}
    assert result["findings"][0].items() >= expected.items(), result["summary"]


def test_a_header_needs_no_nvcc(server):
    files = {"clamp.cuh": KERNELS.replace("x[i] < 0", "x[i + 1] < 0")}
    result = server.verify(relu('#include "clamp.cuh"', files=files, entry="clamp<float>"))
    assert (result["findings"][0]["file"], result["findings"][0]["line"]) == ("clamp.cuh", 6), result["summary"]
    assert "NVIDIA NVVM" in result["build"]["generated_source"] and "nvcc" not in result["build"]["log"]


@pytest.mark.parametrize(
    ("body", "args", "expected"),
    [
        ("clamp<<<n, 1>>>(x, out, m);", (), 'line 13: identifier "m" is undefined'),
        ("clamp<<<n, 1>>>(x, out, n);", ("int32:1",), "kernel.entry and kernel.args do not fit the source"),
    ],
)
def test_a_build_error_names_its_cause(server, body, args, expected):
    result = server.verify(relu(f"{KERNELS}void relu(const float *x, float *out, int n) {{ {body} }}", *args))
    assert kinds(result) == ["build_error"] and expected in result["summary"], result["summary"]


def test_a_launcher_may_return_its_result(server):
    source = """__global__ void add(const float *x, float *sum) { atomicAdd(sum, x[threadIdx.x]); }
__managed__ float sum;
float reduce_sum(const float *x, int n) { sum = 0; add<<<1, n>>>(x, &sum); cudaDeviceSynchronize(); return sum; }"""
    spec = relu(source, args=["x", "int32:x.size"], returns="out") | {"op": "reduce_sum", "shape": [100]}
    result = server.verify(spec)
    assert result["passed"], result["summary"]


def test_a_device_wide_cub_call(server):
    source = """#include <cub/device/device_reduce.cuh>
void reduce_sum(const float *x, float *out, int n) {
  void *room = nullptr;
  size_t bytes = 0;
  cub::DeviceReduce::Sum(room, bytes, x, out, n);
  cudaMalloc(&room, bytes);
  cub::DeviceReduce::Sum(room, bytes, x, out, n);
  cudaFree(room);
}"""
    result = server.verify(relu(source) | {"op": "reduce_sum", "shape": [20_000]})
    assert result["passed"], result["summary"]
