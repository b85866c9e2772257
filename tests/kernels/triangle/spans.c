// The upper triangle as two spans a row: one cleared, one copied. Any element type.
#include <stdint.h>
#include <string.h>

void kernel(const T *x, T *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++) {
#if defined(DIAGONAL_DROPPED)
        int64_t cleared = r + 1 < n ? r + 1 : n;
#elif defined(TALL_KEEPS_LAST_COLUMN)
        int64_t cleared = r < n ? r : n - 1;
#else
        int64_t cleared = r < n ? r : n;
#endif
        memset(out + r * n, 0, cleared * sizeof(T));
        memcpy(out + r * n + cleared, x + r * n + cleared, (n - cleared) * sizeof(T));
    }
}
