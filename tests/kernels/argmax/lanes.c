// Eight running maxima with their indices, merged at the end.
#include <math.h>
#include <stdint.h>

#ifdef INDEX_IN_16_BITS
typedef uint16_t position;
#else
typedef int32_t position;
#endif

static int beats(float value, float best) { return value > best || (isnan(value) && !isnan(best)); }

void kernel(const float *x, int64_t *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++, x += n) {
        float best[8];
        position at[8] = {0};
        for (int lane = 0; lane < 8; lane++) best[lane] = x[0];
        for (int64_t i = 0; i < n; i++) {
#ifdef LAST_TIE_WITHIN_LANE
            if (i % 8 && x[i] == best[i % 8]) at[i % 8] = i;
#endif
            if (beats(x[i], best[i % 8])) best[i % 8] = x[i], at[i % 8] = i;
        }
        int winner = 0;
        for (int lane = 1; lane < 8; lane++) {
            if (beats(best[lane], best[winner])) winner = lane;
#ifndef LOWEST_LANE_WINS_TIES
            if (!beats(best[winner], best[lane]) && at[lane] < at[winner]) winner = lane;
#endif
        }
        out[r] = at[winner];
    }
}
