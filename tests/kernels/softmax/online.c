// Online softmax along axis 0, rescaling at every element.
#include <math.h>
#include <stdint.h>

void kernel(const double *x, double *out, int64_t n, int64_t columns) {
    for (int64_t c = 0; c < columns; c++) {
        double peak = -INFINITY, sum = 0;
        for (int64_t i = c; i < n * columns; i += columns) {
            if (x[i] == -INFINITY) continue;
            double next = fmax(peak, x[i]);
            sum = sum * exp(peak - next) + exp(x[i] - next);
            peak = next;
        }
        for (int64_t i = c; i < n * columns; i += columns) out[i] = exp(x[i] - peak) / sum;
    }
}
