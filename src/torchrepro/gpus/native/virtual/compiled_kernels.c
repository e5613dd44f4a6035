/* How Triton and inductor inspect and launch a kernel of theirs. Its code is never read. */
#include <stdio.h>
#include <string.h>

#include "virtual.h"

STAND_IN(cuFuncGetAttribute, int *value, int attribute) {
    /* In the order of CUfunction_attribute. A kernel uses few registers, and spills none. */
    const int answers[] = {
        1024, 0, 0, 0, 32, compute_capability(), compute_capability(), 0, 48 << 10,
    };
    if (attribute >= 0 && (size_t)attribute < COUNT_OF(answers)) {
        *value = answers[attribute];
        return SUCCESS;
    }
    char detail[64];
    snprintf(detail, sizeof detail, "function attribute %d", attribute);
    return report_unsupported(detail);
}

/* A launcher checks each argument with this, and so refuses a tensor that is on the CPU. */
STAND_IN(cuPointerGetAttribute, void *value, int attribute, void *address) {
    enum { MEMORY_TYPE = 2, DEVICE_POINTER = 3, ON_HOST = 1, ON_DEVICE = 2 };
    if (attribute != MEMORY_TYPE && attribute != DEVICE_POINTER) {
        return report_unsupported("cuPointerGetAttribute");
    }
    if (owner_of(address) == NO_DEVICE) return INVALID_VALUE;
    if (attribute == MEMORY_TYPE) *(int *)value = is_device_memory(address) ? ON_DEVICE : ON_HOST;
    if (attribute == DEVICE_POINTER) *(void **)value = address;
    return SUCCESS;
}

/* NVRTC 13 looks this up for the driver's cache of compiled code, and calls it unchecked. */
PLACEHOLDER(cuGetExportTable);

static int refuse_private_table(const void **table) {
    *table = NULL;
    return INVALID_VALUE;
}
ALSO_STANDS_IN_FOR(cuGetExportTable, refuse_private_table);

/* A launch as the driver gets it, for the hook in Python, which computes the kernel from that. */
struct launch {
    const char *sizes; /* of each parameter in bytes, at most 8, and then a zero */
    uint64_t *parameters;
    unsigned grid[3], launches;
};

static _Thread_local struct launch *record;

EXPORTED void torchrepro_record_launches(struct launch *into) { record = into; }

static int launch(const unsigned grid[3], void *stream, void *const *parameters) {
    if (record && parameters) {
        record->launches++;
        memcpy(record->grid, grid, sizeof record->grid);
        for (size_t i = 0; record->sizes[i]; i++) {
            memcpy(&record->parameters[i], parameters[i], (size_t)record->sizes[i]);
        }
    }
    return skip_compiled_kernel(stream);
}

STAND_IN(cuLaunchKernel, UNUSED void *function, unsigned x, unsigned y, unsigned z,
         UNUSED unsigned threads_x, UNUSED unsigned threads_y, UNUSED unsigned threads_z,
         UNUSED unsigned shared_memory, void *stream, void *const *parameters) {
    return launch((const unsigned[]){x, y, z}, stream, parameters);
}

STAND_IN(cuLaunchKernelEx, const struct launch_config *config, UNUSED void *function,
         void *const *parameters) {
    return launch(config->grid, config->stream, parameters);
}
