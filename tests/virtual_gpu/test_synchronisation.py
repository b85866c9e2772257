"""Ways in which experts synchronise, each right and with slips that running in lockstep would hide. Model-labelled."""

import numpy as np
import pytest

from app.virtual_gpu import Fault
from tests.virtual_gpu.launching import kernel, launch

X = np.random.default_rng(1).integers(0, 100, 2048).astype(np.int32)
ROWS = X.reshape(4, 512)
RACE, ENDLESS, OUTSIDE = "race", "endless", "out_of_bounds"

# Four blocks of 128 threads read x and write out, with w for scratch. Slip number F must be found as its kind.
IDIOMS = {
    "histogram": (
        """__shared__ int h[100]; if (t < 100) h[t] = 0; __syncthreads();
        for (int i = b * 128 + t; i < n; i += 512) atomicAdd(h + x[i], 1);
        if (F != 1) __syncthreads();
        if (t < 100 && h[t]) atomicAdd(out + t, h[t]);""",
        np.bincount(X),
        [RACE],
    ),
    "a look before an atomic": (
        """__shared__ int m; if (!t) m = 0; __syncthreads();
        for (int i = b * 128 + t; i < n; i += 512) if (x[i] + i > m) atomicMax(&m, x[i] + i);
        if (F != 1) __syncthreads();
        if (!t && m > *out) atomicMax(out, m);""",
        [(X + np.arange(2048)).max()],
        [RACE],
    ),
    "split sum": (
        """__shared__ int last; atomicAdd(w + 1 + t, x[b * 128 + t]); __threadfence(); __syncthreads();
        if (!t) last = F == 1 ? b == 3 : atomicAdd(w, 1) == 3; __syncthreads();
        if (last) out[t] = w[1 + t];""",
        ROWS[0].reshape(4, 128).sum(0),
        [RACE],
    ),
    "last block": (
        """__shared__ int last; w[1 + b * 128 + t] = x[b * 128 + t];
        if (F == 2) __threadfence_block(); else if (F != 1) __threadfence();
        if (F != 3) __syncthreads();
        if (!t) last = atomicAdd(w, 1) == 3; __syncthreads();
        if (last) out[t] = w[1 + t] + w[129 + t];""",
        X[:128] + X[128:256],
        [RACE, RACE, RACE],
    ),
    "the last warp resets the counter": (
        """if (t % 32) return; w[8 + b * 4 + t / 32] = x[b * 4 + t / 32]; if (F != 1) __threadfence();
        if (atomicAdd(w, 1) == 15) { w[0] = 0; for (int i = 0; i < 16; i++) *out += w[8 + i]; }""",
        [X[:16].sum()],
        [RACE],
    ),
    "looking back": (
        """__shared__ int tile, before; volatile int *ready = w + 8;
        if (!t) tile = atomicAdd(w, 1); __syncthreads();
        if (!t) {
          w[16 + tile] = x[tile]; __threadfence(); ready[tile] = 1; before = 0;
          for (int i = 0; i < tile; i++) { if (F == 1) { if (!ready[i]) __nanosleep(9); } else while (!ready[i]);
                                           before += w[16 + i]; }
          out[tile] = before + x[tile];
        }""",
        X[:4].cumsum(),
        [RACE],
    ),
    "volatile tree": (
        """__shared__ volatile int s[128]; s[t] = x[b * 512 + t];
        if (F == 2) __threadfence_block(); else __syncthreads();
        if (t < 64) s[t] += s[t + 64]; if (F != 1) __syncthreads();
        if (t < 32) for (int o = 32; o; o /= 2) s[t] += s[t + o];
        if (!t) out[b] = s[0];""",
        ROWS[:, :128].sum(1),
        [RACE, RACE],
    ),
    "volatile sums whose spare lanes race": (
        """__shared__ volatile int s[160]; s[t] = x[b * 128 + t];
        for (int o = 16; o; o /= 2) s[t] += s[t + o];
        if (t % 32 == 0) out[b * 4 + t / 32] = s[t];""",
        ROWS[0].reshape(16, 32).sum(1),
        [],
    ),
    "a fence is no barrier": (
        """__shared__ int s[128]; s[t] = x[t]; if (F == 1) __threadfence_block(); else __syncthreads();
        out[t] = s[127 - t];""",
        X[127::-1],
        [RACE],
    ),
    "double buffer": (
        """__shared__ int4 s[2][128]; int sum = 0;
        auto fetch = [&](int k) { __pipeline_memcpy_async(&s[k & 1][t], (int4 *)x + k % 4 * 128 + t, 16);
                                  __pipeline_commit(); };
        fetch(0);
        for (int k = 0; k < n / 512; k++) {
          fetch(k + 1); __pipeline_wait_prior(1); __syncthreads();
          sum += s[k & 1][127 - t].y; if (F != 1) __syncthreads();
        }
        out[t] = sum;""",
        X.reshape(4, 128, 4)[:, ::-1, 1].sum(0),
        [RACE],
    ),
    "named barriers": (
        """__shared__ int s[2][64]; int sum = 0;
        auto wait = [](int i) { asm volatile("bar.sync %0, 128;" :: "r"(i) : "memory"); };
        auto arrive = [](int i) { asm volatile("bar.arrive %0, 128;" :: "r"(i) : "memory"); };
        for (int k = 0; k < n / 256; k++) if (t < 64) {
          if (k >= 2) wait(3 + k % 2);
          if (F == 1) arrive(1 + k % 2); s[k % 2][t] = x[k * 64 + t]; if (F != 1) arrive(1 + k % 2);
        } else {
          wait(1 + k % 2);
          if (F == 2 && k < 6) arrive(3 + k % 2); sum += s[k % 2][127 - t]; if (F != 2 && k < 6) arrive(3 + k % 2);
        }
        if (t >= 64) out[127 - t] = sum;""",
        ROWS[0].reshape(8, 64).sum(0),
        [RACE, RACE],
    ),
    "full and empty mbarriers": (
        """__shared__ __mbarrier_t empty, full; __shared__ int s[32]; int sum = 0;
        if (!t) __mbarrier_init(&empty, 128), __mbarrier_init(&full, 128); __syncthreads();
        auto wait = [](__mbarrier_t *at) { for (auto to = __mbarrier_arrive(at); !__mbarrier_test_wait(at, to);); };
        if (t >= 32) __mbarrier_arrive(&empty);
        for (int k = 0; k < n / 512; k++) if (t < 32) {
          wait(&empty); s[t] = x[k * 32 + t]; __mbarrier_arrive(&full);
        } else {
          wait(&full); if (F == 1) __mbarrier_arrive(&empty); sum += s[t % 32]; if (F != 1) __mbarrier_arrive(&empty);
        }
        if (t >= 96) out[t - 96] = sum;""",
        X[:128].reshape(4, 32).sum(0),
        [RACE],
    ),
    "global memory within a block": (
        """int *row = out + b * 512; for (int i = t; i < 512; i += 128) row[i] = x[b * 512 + i];
        if (F != 1) __syncthreads(); int end = row[511]; if (F != 2) __syncthreads();
        for (int i = t; i < 512; i += 128) row[i] -= end;""",
        ROWS - ROWS[:, -1:],
        [RACE, RACE],
    ),
    "one value from all warps": (
        "w[b] = x[b]; out[b * 128 + t] = w[F == 1 ? b ^ n / 2048 : b + n - 2048];",
        X[:4].repeat(128),
        [RACE],
    ),
    "loops": (
        """int low = 0, high = n, sum = 0;
        while (low < high) { int at = (low + high) / 2; if (at < x[t]) low = at + (F != 1); else high = at; }
        for (int o = n; F == 2 ? o >= 0 : o > 0; o >>= 1) { w[b * 128 + t] += 1; sum += o; }
        for (long long start = clock64(); clock64() - start < 300000;);
        if (!t) while (atomicAdd(w + 600, 0) != b + (F == 3));
        if (!t) atomicAdd(w + 600, 1);
        out[t] = low + sum;""",
        X[:128] + 4095,
        [ENDLESS, ENDLESS, ENDLESS],
    ),
    "a loop that a flag in memory ends": (
        """__shared__ volatile int done; int steps = 0;
        do { steps += x[0] + 1; __syncthreads(); done = F == 1 ? x[0] < 0 : steps >= 200 * (x[0] + 1); __syncthreads();
        } while (!done);
        if (!t) out[b] = steps;""",
        [200 * (X[0] + 1)] * 4,
        [ENDLESS],
    ),
    "a loop that a carry ends": (
        """unsigned low = 0, high = 0;
        while (!high) asm("add.cc.u32 %0, %0, %2; addc.u32 %1, %1, 0;" : "+r"(low), "+r"(high) : "r"(n << 13));
        if (!t) out[b] = high;""",
        [1] * 4,
        [],
    ),
    "malloc": (
        """if (t >= 8) return; volatile int *p = (int *)malloc(16);
        for (int i = 0; i < n / 512 + (F == 1); i++) p[i] = x[4 * t + i];
        if (F == 2) free((int *)p);
        out[t] = p[3] + !malloc(1 << 30); free((int *)p);""",
        X[3:32:4] + 1,
        [OUTSIDE, OUTSIDE],
    ),
}


def outputs(name, slip):
    body, expected, _ = IDIOMS[name]
    headers = "".join(f"#include <cuda_{each}_primitives.h>\n" for each in ("pipeline", "awbarrier"))
    source = kernel(f"const int b = blockIdx.x, F = {slip};\n{body}", "int *x, int *out, int *w, int n", headers)
    out = np.zeros(np.size(expected), np.int32)
    launch(source, X.copy(), out, np.zeros(1024, np.int32), X.size, grid=4, block=128)
    return out


@pytest.mark.parametrize("name", IDIOMS)
def test_it_passes_and_its_slips_are_found(name):
    _, expected, kinds = IDIOMS[name]
    assert outputs(name, 0).tolist() == np.ravel(expected).tolist()
    for slip, kind in enumerate(kinds, 1):
        with pytest.raises(Fault) as raised:
            outputs(name, slip)
        assert raised.value.kind == kind and raised.value.line, (slip, raised.value)


def test_a_16_bit_atomic_may_swap_the_word_at_the_end_but_not_change_the_rest():
    source = kernel(
        """unsigned *word = (unsigned *)(a + (t & ~1)), old = *word, guess;
        do { guess = old; old = atomicCAS(word, guess, guess + (1 << t % 2 * 16)); } while (old != guess);""",
        "short *a",
    )
    launch(source, a := np.arange(5, dtype=np.int16), block=5)
    assert a.tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(Fault, match="past the end of a"):
        launch(source, a, block=6)
