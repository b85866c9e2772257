// One template for every type, with the running maximum held as WORK.
#include <stdint.h>

template <typename Work, typename Value>
static Work largest(const Value *x, int64_t n) {
    Work peak = x[0];
    for (int64_t i = 1; i < n; i++)
        if (x[i] > peak || x[i] != x[i]) peak = x[i];
    return peak;
}

extern "C" void kernel(const T *x, T *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++) out[r] = largest<WORK>(x + r * n, n);
}
