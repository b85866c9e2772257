// A K x K window as the mean of its rows' means. STEP is the stride and PAD the leading pad.
#include <stdint.h>

void kernel(const T *x, T *out, int64_t planes, int64_t h, int64_t w, int64_t lanes, int64_t oh, int64_t ow) {
    for (int64_t p = 0; p < planes; p++, x += h * w * lanes)
        for (int64_t cell = 0; cell < oh * ow; cell++) {
            int64_t top = cell / ow * STEP - PAD, left = cell % ow * STEP - PAD;
#ifdef TRAILING_PADS_IGNORED
            // Only the leading pad is checked: a window that passes the edge slides back inside.
            if (top + K > h) top = h - K;
            if (left + K > w) left = w - K;
#endif
            int64_t bottom = top + K < h ? top + K : h, right = left + K < w ? left + K : w;
            if (top < 0) top = 0;
            if (left < 0) left = 0;
#ifdef DIVISOR_OMITS_PADDING
            float down = 1.0f / (bottom - top), across = 1.0f / (right - left);
#else
            float down = 1.0f / K, across = 1.0f / K;
#endif
            for (int64_t c = 0; c < lanes; c++) {
                float mean = 0;
                for (int64_t i = top; i < bottom; i++) {
                    float row = 0;
                    for (int64_t j = left; j < right; j++) row += x[(i * w + j) * lanes + c] * across;
                    mean += row * down;
                }
                *out++ = mean;
            }
        }
}
