/* Split: every logical device is card 0, and kernels really run. */
#pragma once

#include "../shared/layer.h"

/* A function of the shared CUDA runtime as it was loaded. That library is never patched. */
void *original(const char *name);

#define ORIGINAL(name, ...) ((int (*)(__VA_ARGS__))original(name))

/* Exported as well, since preloading is what redirects calls into the shared runtime. */
#define INTERPOSED(name, ...)                                                                      \
    EXPORTED int name(__VA_ARGS__);                                                                \
    ALSO_STANDS_IN_FOR(name, name);                                                                \
    int name(__VA_ARGS__)
