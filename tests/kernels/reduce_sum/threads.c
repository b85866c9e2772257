// Two threads share each row.
#include <stdint.h>

void kernel(const float *x, float *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++) {
        float sum = 0;
#ifdef UNGUARDED_UPDATE
#pragma omp parallel num_threads(2)
        {
            float mine = sum;
            // Both threads read before either writes, so that the lost update shows on every run.
#pragma omp barrier
#pragma omp for nowait
            for (int64_t i = 0; i < n; i++) mine += x[r * n + i];
            sum = mine;
        }
#else
#pragma omp parallel for simd num_threads(2) reduction(+ : sum)
        for (int64_t i = 0; i < n; i++) sum += x[r * n + i];
#endif
        out[r] = sum;
    }
}
