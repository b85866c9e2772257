// Split-k: each thread's partial sums are added to a workspace of type WORK with atomics.
#include <stdint.h>

#include <algorithm>
#include <vector>

template <typename Value, typename Work, int splits>
static void multiply(const Value *a, const Value *b, Value *out, int64_t m, int64_t k, int64_t n) {
    std::vector<Work> totals(m * n);
#pragma omp parallel for num_threads(2)
    for (int split = 0; split < splits; split++) {
#ifdef SPLIT_LOSES_REMAINDER
        int64_t start = split * k / splits, stop = start + k / splits;
#else
        int64_t start = split * k / splits, stop = (split + 1) * k / splits;
#endif
        for (int64_t cell = 0; cell < m * n; cell++) {
            Work sum = 0;
            for (int64_t p = start; p < stop; p++) sum += Work(a[cell / n * k + p]) * Work(b[p * n + cell % n]);
#ifdef PARTIALS_STORED_IN_HALF
            sum = Value(sum);
#endif
#pragma omp atomic
            totals[cell] += sum;
        }
    }
    std::copy(totals.begin(), totals.end(), out);
}

extern "C" void kernel(const T *a, const T *b, T *out, int64_t m, int64_t k, int64_t n) {
    multiply<T, WORK, 4>(a, b, out, m, k, n);
}
