// Column sums in double. NumPy's float32 sum over axis 0 adds in order, and is far noisier.
#include <stdint.h>

void kernel(const float *x, float *out, int64_t rows, int64_t n) {
    for (int64_t c = 0; c < n; c++) {
        double sum = 0;
        for (int64_t r = 0; r < rows; r++) sum += x[r * n + c];
        out[c] = sum;
    }
}
