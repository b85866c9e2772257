// Sums a vector in groups of four.
#include <stdint.h>

void kernel(const float *x, float *out, int64_t n) {
    float lanes[4] = {0};
    for (int64_t i = 0; i < n; i += 4)
        for (int lane = 0; lane < 4; lane++) {
#ifndef COUNTS_ON_ZERO_PADDING
            if (i + lane >= n) break;
#endif
            lanes[lane] += x[i + lane];
        }
    *out = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}
