// Threads scatter each dy over its K x K window with atomic adds. Stride 1, no padding.
#include <stdint.h>
#include <string.h>

void kernel(const T *dy, T *out, int64_t planes, int64_t h, int64_t w, int64_t lanes, int64_t oh, int64_t ow) {
#ifdef FLOAT_RECIPROCAL
    const T share = 1.0f / (K * K);
#else
    const T share = (T)1 / (K * K);
#endif
    memset(out, 0, planes * h * w * lanes * sizeof(T));
#pragma omp parallel for num_threads(2) schedule(static, 1)
    for (int64_t row = 0; row < planes * oh; row++)
        for (int64_t at = 0; at < ow * lanes; at++) {
            T *corner = out + (row / oh * h + row % oh) * w * lanes + at;
            for (int cell = 0; cell < K * K; cell++) {
#pragma omp atomic
                corner[(cell / K * w + cell % K) * lanes] += dy[row * ow * lanes + at] * share;
            }
        }
}
