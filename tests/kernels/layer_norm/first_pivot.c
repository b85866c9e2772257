// The textbook shifted-data variance, around the row's first element, in eight lanes.
#include <math.h>
#include <stdint.h>

void kernel(const float *x, const float *gamma, const float *beta, float *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
        float sums[8] = {0}, squares[8] = {0}, mean = 0, variance = 0;
        for (int64_t i = 0; i < n; i++) {
            float shifted = x[i] - x[0];
            sums[i % 8] += shifted;
            squares[i % 8] += shifted * shifted;
        }
        for (int lane = 0; lane < 8; lane++) mean += sums[lane], variance += squares[lane];
        mean /= n;
        float scale = 1 / sqrtf(variance / n - mean * mean + 1e-5f);
        for (int64_t i = 0; i < n; i++) out[i] = (x[i] - x[0] - mean) * scale * gamma[i] + beta[i];
    }
}
