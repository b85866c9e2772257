// One-pass variance around a pivot: the mean of the row's first 32 elements.
#include <math.h>
#include <stdint.h>

void kernel(const T *x, const T *gamma, const T *beta, T *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
        int64_t sampled = n < 32 ? n : 32;
        T pivot = 0, sum = 0, squares = 0;
        for (int64_t i = 0; i < sampled; i++) pivot += x[i];
        pivot /= sampled;
        for (int64_t i = 0; i < n; i++) {
            T shifted = x[i] - pivot;
            sum += shifted;
            squares += shifted * shifted;
        }
        T mean = sum / n, variance = squares / n - mean * mean;
#ifdef ROOT_IN_FLOAT
        T scale = 1 / sqrtf(variance + 1e-5);
#else
        T scale = 1 / sqrt(variance + 1e-5);
#endif
        for (int64_t i = 0; i < n; i++) out[i] = (x[i] - pivot - mean) * scale * gamma[i] + beta[i];
    }
}
