// Finds a row's start by splitting the elements evenly among the rows, as thread partitions do.
#include <stdint.h>

#ifdef OFFSETS_WRAP
typedef int32_t offset;
#else
typedef int64_t offset;
#endif

void kernel(const float *x, const float *bias, float *out, int32_t rows, int32_t n) {
    offset size = (offset)rows * n;
    for (offset r = 0; r < rows; r++) {
        offset start = r * size / rows;
        for (offset c = 0; c < n; c++) out[start + c] = x[start + c] + bias[c];
    }
}
