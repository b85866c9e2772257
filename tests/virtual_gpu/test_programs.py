"""What NVRTC makes of whole language features and libraries."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special

from tests.virtual_gpu.launching import compiled, kernel, launch

FUNCTIONS = {
    **{
        name: getattr(np, name)
        for name in ("exp", "log", "sin", "cos", "tan", "tanh", "log1p", "expm1", "cbrt", "sinh")
    },
    **{name: getattr(scipy.special, name) for name in ("erf", "erfc")},
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "lgamma": scipy.special.gammaln,
}


@pytest.mark.parametrize(("ctype", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_libdevice(ctype, dtype):
    x = np.geomspace(1e-5, 1e30, 256).astype(dtype)  # the large angles take the slow path, with its table and its stack
    calls = [f"{name}(a[t])" for name in FUNCTIONS] + [f"pow(a[t], ({ctype})0.75)", f"fmod(a[t], ({ctype})3)"]
    out = np.zeros((len(calls), 256), dtype)
    body = "".join(f"b[{256 * row} + t] = {call};" for row, call in enumerate(calls))
    launch(kernel(body, f"{ctype} *a, {ctype} *b"), x, out, block=256)
    with np.errstate(over="ignore"):
        exact = x.astype(np.float64)
        expected = np.array([*(each(exact) for each in FUNCTIONS.values()), exact**0.75, exact % 3]).astype(dtype)
    for call, got, true in zip(calls, out, expected, strict=True):
        steps = 200 if call.startswith(("lgamma", "erfc")) else 4
        np.testing.assert_allclose(got, true, steps * np.finfo(dtype).eps, np.finfo(dtype).tiny, err_msg=call)


@pytest.mark.parametrize("flags", [(), ("-G",)])
def test_calls_variables_and_divergence(flags):
    before = """
    __constant__ int weights[4] = {3, -5, 7, 11};
    __device__ int table[3] = {10, 20, 30}; __device__ int *middle = table + 1;
    struct Pair { char tag; double value; };
    __device__ __noinline__ Pair pair(int x, int *counter) { ++*counter; return {char(-x), x / 2.0}; }
    __device__ __noinline__ int triangle(int n) { return n ? n + (triangle(n - 1) ^ 0 * n) % 1000 : 0; }
    __device__ __noinline__ int twice(int x) { return 2 * x; }
    __device__ __noinline__ int negative(int x) { return -x; }
    """
    body = """
    __shared__ int s[40]; int own = 0; s[t] = 0;
    Pair p = pair(t, t % 2 ? &own : s + t);
    int steps = 0;
    for (int n = t + 1; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    int (*f)(int) = t % 3 ? twice : negative;
    int *row = a + 6 * t;
    row[0] = p.tag + 4 * p.value, row[1] = own + 2 * s[t], row[2] = steps, row[3] = weights[t % 4] + middle[t % 2];
    row[4] = triangle(t % 10), row[5] = f(t);
    """

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    out = np.zeros((40, 6), np.int32)
    launch(compiled(kernel(body, before=before), *flags), out, block=40)
    assert out.tolist() == [
        [t, 2 - t % 2, steps(t + 1), [23, 25, 27, 41][t % 4], sum(range(t % 10 + 1)), 2 * t if t % 3 else -t]
        for t in range(40)
    ]


def test_a_recursion_that_branches():
    before = "__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }"
    out = np.zeros(8, np.int32)
    launch(kernel("a[t] = fibonacci(t);", before=before), out, block=8)
    assert out.tolist() == [0, 1, 1, 2, 3, 5, 8, 13]


def test_printf(capsys):
    launch(
        kernel(r'printf("%2d %s %.2f %llx %c 100%%\n", -t, t ? "one" : "zero", t / 4.0, 255ULL << 32, 65 + t);', ""),
        block=2,
    )
    assert capsys.readouterr().out == " 0 zero 0.00 ff00000000 A 100%\n-1 one 0.25 ff00000000 B 100%\n"


def test_warp_instructions_in_divergent_code():
    body = """
    int *row = a + 5 * t;
    if (t % 2) row[0] = __reduce_add_sync(0xAAAAAAAA, t); else row[0] = __shfl_sync(0x55555555, t, 4);
    row[1] = __shfl_up_sync(~0u, t, 3, 8), row[2] = __ballot_sync(~0u, t % 8 == 0);
    row[3] = __match_any_sync(~0u, t / 4);
    if (t < 16) { __syncwarp(); row[4] = 1; } else { row[4] = 2; __syncwarp(); }
    """
    out = np.zeros((32, 5), np.uint32)
    launch(kernel(body), out)
    assert out.tolist() == [
        [256 if t % 2 else 4, t - 3 * (t % 8 >= 3), 0x01010101, 15 << t // 4 * 4, 1 + t // 16] for t in range(32)
    ]


@pytest.mark.parametrize(
    ("shape", "element", "dtype", "total", "total_dtype", "layouts"),
    [
        ((16, 16, 16), "half", np.float16, "half", np.float16, ("row", "col", "row")),
        ((32, 8, 16), "half", np.float16, "float", np.float32, ("col", "row", "col")),
        ((8, 32, 16), "__nv_bfloat16", ml_dtypes.bfloat16, "float", np.float32, ("row", "row", "row")),
        ((16, 16, 8), "precision::tf32", np.float32, "float", np.float32, ("col", "col", "row")),
        ((16, 16, 16), "signed char", np.int8, "int", np.int32, ("row", "col", "col")),
        ((8, 8, 4), "double", np.float64, "double", np.float64, ("row", "col", "row")),
    ],
)
def test_wmma(shape, element, dtype, total, total_dtype, layouts):
    (m, n, k), sizes = shape, ", ".join(map(str, shape))
    random = np.random.default_rng(0)
    matrices = [random.integers(-5, 5, size) for size in ((m, k), (k, n), (m, n))]
    a, b, c = (
        np.ascontiguousarray(each if layout == "row" else each.T, kind)
        for each, layout, kind in zip(matrices, layouts, (dtype, dtype, total_dtype), strict=True)
    )
    body = f"""
    fragment<matrix_a, {sizes}, {element}, {layouts[0]}_major> x; load_matrix_sync(x, a, {a.shape[1]});
    fragment<matrix_b, {sizes}, {element}, {layouts[1]}_major> y; load_matrix_sync(y, b, {b.shape[1]});
    fragment<accumulator, {sizes}, {total}> z; load_matrix_sync(z, c, {c.shape[1]}, mem_{layouts[2]}_major);
    mma_sync(z, x, y, z); store_matrix_sync(c, z, {c.shape[1]}, mem_{layouts[2]}_major);
    """
    stored = "float" if "tf32" in element else element
    before = "#include <cuda_bf16.h>\n#include <mma.h>\nusing namespace nvcuda::wmma;"
    launch(kernel(body, f"{stored} *a, {stored} *b, {total} *c", before), a, b, c)
    assert (c if layouts[2] == "row" else c.T).tolist() == (matrices[0] @ matrices[1] + matrices[2]).tolist()


def test_an_asynchronous_copy_arrives_at_its_wait_and_fills_with_zeros():
    body = r"""
    __shared__ int4 room[32]; volatile int *s = (int *)(room + t); s[0] = -1;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, 6; cp.async.commit_group; cp.async.wait_group 1;"
                 :: "r"((int)__cvta_generic_to_shared(room + t)), "l"(a + 4 * t) : "memory");
    a[4 * t + 3] = s[0];
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    for (int i = 0; i < 3; i++) a[4 * t + i] = s[i];
    """
    a = np.full((32, 4), 0x01020304, np.int32)
    launch(kernel(body), a)
    assert (a == [0x01020304, 0x0304, 0, -1]).all()


@pytest.mark.slow
def test_the_barriers_and_pipelines_of_the_cuda_library():
    before = "#include <cooperative_groups.h>\n#include <cuda/barrier>\n#include <cuda/pipeline>\n"
    body = """
    __shared__ int first[64], second[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cooperative_groups::this_thread_block();
    if (!t) init(&barrier, 64);
    auto pipeline = cuda::make_pipeline(block, &state);
    a += 64 * blockIdx.x;
    for (int round = 0; round < 3; round++) {
      cuda::memcpy_async(block, first, a, sizeof(first), barrier);
      barrier.arrive_and_wait();
      pipeline.producer_acquire();
      cuda::memcpy_async(block, second, a, sizeof(second), pipeline);
      pipeline.producer_commit();
      pipeline.consumer_wait();
      a[t] = first[63 - t] + 2 * second[t ^ 33];
      pipeline.consumer_release();
      barrier.arrive_and_wait();
    }
    """
    a = np.arange(128, dtype=np.int32).reshape(2, 64)
    expected = a.copy()
    for _ in range(3):
        expected = expected[:, ::-1] + 2 * expected[:, np.arange(64) ^ 33]
    launch(kernel(body, before=before), a, grid=2, block=64)
    assert a.tolist() == expected.tolist()
