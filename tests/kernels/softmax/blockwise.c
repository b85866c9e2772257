// Online softmax over blocks, in base 2, as in FlashAttention. LOG_SUM_EXP folds the sum into the exponent.
#include <math.h>
#include <stdint.h>

enum { BLOCK = 64 };

static float weight(float shifted) { return exp2f(shifted * 1.44269504f); }

void kernel(const T *x, T *out, int64_t rows, int64_t n) {
    for (int64_t r = 0; r < rows; r++, x += n, out += n) {
#ifdef MAX_STARTS_AT_MINUS_10000
        float peak = -1e4f, sum = 0;
#else
        float peak = -INFINITY, sum = 0;
#endif
        for (int64_t start = 0; start < n; start += BLOCK) {
            int64_t stop = start + BLOCK < n ? start + BLOCK : n;
            float next = peak;
            for (int64_t i = start; i < stop; i++) next = fmaxf(next, x[i]);
            float shift = next == -INFINITY ? 0 : next;
#ifdef TAIL_BLOCK_NOT_RESCALED
            if (stop - start == BLOCK)
#endif
                sum *= weight(peak - shift);
            for (int64_t i = start; i < stop; i++) sum += weight(x[i] - shift);
            peak = next;
        }
#ifdef LOG_SUM_EXP
        float log_sum = logf(sum);
        for (int64_t i = 0; i < n; i++) out[i] = expf(x[i] - peak - log_sum);
#else
        for (int64_t i = 0; i < n; i++) out[i] = weight(x[i] - peak) / sum;
#endif
    }
}
