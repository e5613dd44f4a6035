/* The clock of CUDA's events. No kernel ran, so it is made up, and the log says who read it. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "virtual.h"

enum { TICK = 100000 }; /* microseconds. Benchmarks repeat a slow kernel least. */

/* torch 1.9 has this logger in the same library as the script's own events. */
static const char *of_ddps_logger(const char *symbol) {
    return strncmp(symbol, "_ZN4c10d6Logger", 15) == 0 ? "logger" : NULL;
}

static const char *of_the_profiler(const char *symbol) {
    return strncmp(symbol, "_ZN", 3) == 0 && strstr(symbol, "8profiler") ? "profiler" : NULL;
}

static bool is_for_a_log(void *caller) {
    Dl_info info;
    bool is_torchs_own = dladdr(caller, &info) && strstr(info.dli_fname, "libtorch_cuda");
    if (is_torchs_own) return !outermost_caller(of_the_profiler);
    return outermost_caller(of_ddps_logger);
}

/* These time candidates only to choose one, and a card may choose any. */
static bool is_for_a_tuner(void) {
    static const char *const tuners[] = {
        "triton.runtime.autotuner",
        "torch._inductor.compile_fx",
        "torch._inductor.runtime.triton_heuristics",
        "torch._inductor.triton_heuristics",   /* 2.1 to 2.3 */
        "torch._inductor.triton_ops.autotune", /* 2.0 */
    };
    for (size_t i = 0; i < COUNT_OF(tuners); i++) {
        if (called_through_module(tuners[i])) return true;
    }
    return false;
}

/* A control varies the ticks, to learn what depends on them. */
static int64_t variation(void) {
    static atomic_uint ticks;
    const char *seed = getenv("TORCHREPRO_GPU_VARY_TIMES");
    if (!seed) return 0;
    uint64_t mixed = (hash_of(seed) + ++ticks) * 0x9e3779b97f4a7c15u;
    return TICK + (int64_t)(mixed >> 44);
}

int64_t tick_the_clock(void) {
    static _Atomic int64_t now;
    return now += TICK + variation();
}

float milliseconds_between(int64_t start, int64_t stop, void *caller) {
    if (is_for_a_log(caller) || is_for_a_tuner()) return TICK / 1000; /* so that the first wins */
    char place[160];
    scripts_place(place, sizeof place);
    report("timed", place);
    return (float)(stop - start) / 1000;
}
