// Kahan summation. The correction is dropped once it is not finite, so that Inf stays Inf.
#include <stdint.h>

void kernel(const T *x, T *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++) {
        T sum = 0, lost = 0;
        for (int64_t i = 0; i < n; i++) {
            T term = x[r * n + i] - lost, next = sum + term;
            lost = next - sum - term;
            if (!__builtin_isfinite(lost)) lost = 0;
            sum = next;
        }
        out[r] = sum;
    }
}
