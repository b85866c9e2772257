"""Each check both ways: the fault is found on its line, and the right kernel beside it raises nothing."""

import numpy as np
import pytest

from app.virtual_gpu import Fault, Module, UnsupportedError
from tests.virtual_gpu.launching import kernel, launch

SHARED = "__shared__ int s[64];"


def run(body, grid=3, block=64):
    a = np.arange(1, 257, dtype=np.int32)
    launch(
        kernel(body + "\n", "int *a, int n").replace("{ const", "{ int *own = a + 64 * blockIdx.x; const"),
        a,
        64,
        grid=grid,
        block=block,
    )
    return a


@pytest.mark.parametrize(
    ("kind", "lines", "body"),
    [
        ("out_of_bounds", {2}, "if (!t) ((char *)a)[1024] = 1;"),
        ("out_of_bounds", {2}, "own[t] = own[t - 1];"),
        (
            "out_of_bounds",
            {2},
            SHARED + "__shared__ int u[64]; u[t] = s[t + 1] = t;\n__syncthreads(); own[t] = s[t] + u[63 - t];",
        ),
        ("out_of_bounds", {2}, "int l[8]; for (int i = 0; i < n; i++) l[i] = a[i];\nown[t] = l[a[0]];"),
        ("misaligned", {2}, "if (!t) *(int4 *)(own + n / 64) = make_int4(1, 2, 3, 4);"),
        ("race", {2, 3}, SHARED + "s[t] = own[t];\nown[t] = s[63 - t];"),
        (
            "race",
            {3, 4},
            SHARED + "s[t] = own[t]; __syncthreads();\nint v = s[63 - t];\ns[t] = -v; __syncthreads(); own[t] = s[1];",
        ),
        ("race", {2, 3}, SHARED + "s[t] = own[t];\nown[t] = s[t ^ 1];"),
        ("race", {2}, SHARED + "s[0] = t; __syncthreads();\nown[t] = s[0];"),
        ("race", {2, 3}, SHARED + "s[t] = 0;\natomicAdd(s + own[t] % 7, 1); __syncthreads(); own[t] = s[t];"),
        ("race", {2}, "if (!t) a[0] += 1;"),
        ("race", {2, 3}, "own[t] = t; __threadfence();\nif (!t && !blockIdx.x) a[255] = __ldcg(a + n);"),
        ("race", {2, 3}, "own[t] = t; __threadfence();\nif (!t && !blockIdx.x) a[255] = a[n];"),
        ("race", {2, 3}, SHARED + "s[t] = own[t];\nif (t < 32) own[t] = ((volatile int *)s)[t + 32];"),
        (
            "uninitialised",
            {2, 3},
            SHARED + "if (t) s[t] = t; __syncthreads(); int v = s[63 - t];\nif (v > 9) own[t] = 1;",
        ),
        ("race", {2}, "a[t] = blockIdx.x;"),
        ("race", {2, 3}, "int v = own[t + 1];\nown[t] = v;"),
        ("race", {2, 3}, "if (!t && !blockIdx.x) a[0] = 0;\natomicAdd(a, 1);"),
        (
            "uninitialised",
            {3, 4},
            SHARED + "if (t < 60) s[t] = t; __syncthreads();\nint v = s[63 - t];\nown[t] = v + 1;",
        ),
        ("uninitialised", {3}, SHARED + "atomicAdd(s + t % 4, 1); __syncthreads();\nif (t < 4) own[t] = s[t];"),
        ("barrier", {2}, SHARED + "s[t] = t; if (t < n / 2) __syncthreads();\nown[t] = s[t];"),
        (
            "barrier",
            {2, 3},
            "for (int i = t; i < n + 9; i += 64) { own[t] += i; __syncthreads(); }\n__syncthreads(); own[t] *= 2;",
        ),
        ("assertion", {2}, "assert(t < 63);"),
        ("trap", {2}, "if (own[t] == 70) __trap();"),
    ],
)
def test_a_fault_is_found_on_its_line(kind, lines, body):
    with pytest.raises(Fault) as raised:
        run(body)
    assert (raised.value.kind, {raised.value.line, raised.value.other_line} - {None}) == (kind, lines), raised.value


@pytest.mark.parametrize(
    ("first", "body"),
    [
        (64, SHARED + "s[t] = own[t]; __syncthreads(); own[t] = s[63 - t];"),
        (2, SHARED + "s[t] = own[t]; __syncwarp(); own[t] = s[t ^ 1];"),
        (2, "volatile" + " " + SHARED + "s[t] = own[t]; own[t] = s[t ^ 1];"),
        (64, SHARED + "s[0] = n; own[t] = s[n - 64];"),
        (64, "a[t] = n;"),
        (64, "a[0] = n; a[64 + 64 * blockIdx.x + t] = a[n - 64];"),
        (
            0,
            SHARED
            + 'if (t < 8) s[t] = t; __syncthreads(); int v = s[t]; asm volatile("" : "+r"(v)); own[t] = t < 8 ? v : 0;',
        ),
        (
            1,
            SHARED
            + "if (t < 2) s[t] = t; __syncthreads(); int v = s[t]; v += __shfl_down_sync(~0u, v, 1); if (!t) *own = v;",
        ),
        (9, SHARED + "if (t >= 10) return; s[t] = t; __syncthreads(); own[t] = s[9 - t];"),
        (193, "while (atomicCAS(a + 1, 2, 0) != 2); a[0] += 1; __threadfence(); atomicExch(a + 1, 2);"),
        (4, "if (!t) { while (atomicCAS(a + 1, 2, 0) != 2); a[0] += 1; __threadfence(); a[1] = 2; }"),
        (193, "int old = *a, seen; do { seen = old; old = atomicCAS(a, seen, seen + 1); } while (old != seen);"),
        (
            64,
            SHARED + "if (!t) s[0] = s[1] = 0; __syncthreads(); while (atomicCAS(s, 0, 1)); s[1]++;"
            "__threadfence_block(); atomicExch(s, 0); __syncthreads(); own[t] = s[1];",
        ),
        (
            7,
            "if (blockIdx.x == 1 && !t) { a[2] = 7; __threadfence(); atomicExch(a + 1, 0); }"
            "if (!blockIdx.x && !t) { int flag; do { flag = __ldcg(a + 1); } while (flag); a[0] = __ldcg(a + 2); }",
        ),
        (22, "own[t] = __syncthreads_count(t % 3 == 0);"),
        (
            5,
            SHARED + 'if (t < 32) { s[t] = 5; asm volatile("bar.arrive 1, 64;" ::: "memory"); }'
            'else { asm volatile("bar.sync 1, 64;" ::: "memory"); own[t - 32] = s[t - 32]; }',
        ),
    ],
)
def test_a_right_kernel_raises_nothing(first, body):
    assert run(body)[0] == first


def test_blocks_may_wait_for_blocks_that_start_much_later():
    a = np.zeros(2, np.int32)
    body = "if (!t) { atomicAdd(a, 1); while (*(volatile int *)a < gridDim.x); } __syncthreads(); atomicAdd(a + 1, 1);"
    launch(kernel(body), a, grid=200, block=1024)
    assert a.tolist() == [200, 200 * 1024]


def test_a_grid_barrier_needs_room_for_all_blocks():
    source = kernel("cooperative_groups::this_grid().sync();", "", "#include <cooperative_groups.h>\n")
    launch(source, grid=216, block=1024)
    with pytest.raises(Fault, match="all 400 blocks to run at once"):
        launch(source, grid=400, block=1024)


def test_a_cuda_array_is_checked_under_the_name_of_tritons_too():
    with pytest.raises(Fault, match="no barrier between them"):
        body = "extern __shared__ int global_smem[]; global_smem[t] = t; a[t] = global_smem[63 - t];"
        launch(kernel(body), np.zeros(64, np.int32), block=64, shared=256)


def test_a_local_array_that_was_never_cleared_spoils_the_result():
    a = np.arange(32, dtype=np.float32)
    launch(kernel("float sums[64]; sums[int(a[t])] += 1; a[t] = sums[t];", "float *a"), a)
    assert np.isnan(a).all()


def test_a_race_with_a_block_that_ran_much_earlier_is_found():
    with pytest.raises(Fault, match="block 199 writes byte 0 of a on line 3, which block 0 reads on line 2"):
        body = "if (!t && !blockIdx.x) a[1] = a[0];\nif (!t && blockIdx.x == 199) a[0] = 1;"
        launch(kernel(body), np.zeros(2, np.int32), grid=200, block=1024)


@pytest.mark.parametrize("fields", [{"block": 1025}, {"grid": 0}, {"grid": 2**31}, {"shared": 164 << 10}])
def test_it_refuses_the_launches_that_a_device_refuses(fields):
    with pytest.raises(Fault) as raised:
        launch(kernel("a[0] = 1;"), np.zeros(1, np.int32), **fields)
    assert raised.value.kind == "launch"


def test_a_missing_instruction_matters_only_when_it_is_reached():
    source = kernel("if (a[0]) a[1] = tex1Dfetch<int>(1, t);")
    launch(source, np.zeros(2, np.int32))
    with pytest.raises(UnsupportedError, match=r"tex\.1d"):
        launch(source, np.ones(2, np.int32))


@pytest.mark.parametrize(
    "body",
    [
        "add.s32 %r0, %r1;",
        "ld.global.u32 %r0;",
        "bra nowhere;",
        "mov.u32 %r0, missing;",
        "bar.sync;",
        "bar.red.popc %r0, 0, 1;",
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 %r0;",
        "{",
        "st.u32 [];",
    ],
)
def test_malformed_ptx_is_unsupported(body):
    with pytest.raises(UnsupportedError):
        launch(Module(f".entry k() {{ .reg .b32 %r<2>; {body} ret; }}"))
