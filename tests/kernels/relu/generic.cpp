// One template for every type, run from the end.
#include <stdint.h>

template <typename Value>
static void relu(const Value *x, Value *out, int64_t n) {
#ifdef RUNS_BEFORE_START
    for (int64_t i = n; i >= 0;) {
#else
    for (int64_t i = n; i > 0;) {
#endif
        i--;
        out[i] = x[i] < Value(0) ? Value(0) : x[i];
    }
}

extern "C" void kernel(const T *x, T *out, int64_t n) { relu(x, out, n); }
