// Pairwise summation in float.
#include <stdint.h>

static float sum(const T *x, int64_t n) {
    if (n <= 32) {
        float total = 0;
        for (int64_t i = 0; i < n; i++) total += x[i];
        return total;
    }
#ifdef ODD_SPLIT_LOSES_MIDDLE
    return sum(x, n / 2) + sum(x + (n + 1) / 2, n / 2);
#else
    return sum(x, n / 2) + sum(x + n / 2, n - n / 2);
#endif
}

void kernel(const T *x, T *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++) out[r] = sum(x + r * n, n);
}
