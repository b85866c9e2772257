// Takes both strides of x and of out.
#include <stdint.h>

void kernel(const float *x, const float *bias, float *out, int64_t rows, int64_t n,
            int64_t x_row, int64_t x_column, int64_t out_row, int64_t out_column) {
#if defined(ROW_PITCH_IGNORED)
    if (x_column == 1) x_row = n;
#elif defined(COLUMN_STRIDE_IGNORED)
    x_column = 1;
#elif defined(OUTPUT_TAKES_INPUT_STRIDES)
    out_row = x_row, out_column = x_column;
#endif
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = 0; c < n; c++) out[r * out_row + c * out_column] = x[r * x_row + c * x_column] + bias[c];
}
