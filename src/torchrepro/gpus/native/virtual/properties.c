/* What a virtual card says it is: by default a V100 up to CUDA 10, and an A100 after. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "virtual.h"

enum {
    MULTIPROCESSORS = 80,
    WARP = 32,
    BLOCK_THREADS = 1024,
    MULTIPROCESSOR_THREADS = 2048,
    MULTIPROCESSOR_BLOCKS = 32,
    REGISTERS = 65536,
    BLOCK_SHARED_MEMORY = 48 << 10,
    CONSTANT_MEMORY = 64 << 10,
    L2_CACHE = 6 << 20,
    CLOCK_KHZ = 1530000,
    MEMORY_BUS_BITS = 4096,
};

int compute_capability(void) {
    const char *setting = getenv("TORCHREPRO_GPU_CAPABILITY");
    return setting ? atoi(setting) : cuda_version >= 1100 ? 80 : 70;
}

/* For one block, from the table of limits in CUDA's programming guide. */
static int largest_shared_memory(void) {
    switch (compute_capability()) {
    case 70: case 72: return 96 << 10;
    case 75: return 64 << 10;
    case 80: case 87: return 163 << 10;
    case 90: case 100: case 103: case 110: return 227 << 10;
    default: return (compute_capability() < 70 ? 48 : 99) << 10;
    }
}

/* cudaDeviceProp gains and loses fields between CUDA versions, so it is written field by field. */
struct cursor {
    char *base;
    size_t offset;
};

static void put(struct cursor *at, size_t width, uint64_t value) {
    at->offset = (at->offset + width - 1) / width * width;
    memcpy(at->base + at->offset, &value, width);
    at->offset += width;
}

static void put_ints(struct cursor *at, int count, int value) {
    while (count--) put(at, sizeof(int), (uint64_t)value);
}

STAND_IN(cudaGetDeviceProperties, char *properties, int device) {
    if (check_device(device)) return check_device(device);
    bool before_13 = cuda_version < 1300;
    memset(properties, 0, cuda_version >= 1200 ? 1008 : cuda_version >= 1000 ? 712 : 672);
    snprintf(properties, 256, "torchrepro virtual GPU");
    struct cursor *at = &(struct cursor){properties, 256};

    if (cuda_version >= 1000) put_ints(at, 4, device + 1), put_ints(at, 3, 0); /* uuid, luid */
    put(at, 8, memory_size_of(device));
    put(at, 8, BLOCK_SHARED_MEMORY);
    put_ints(at, 1, REGISTERS), put_ints(at, 1, WARP);
    put(at, 8, INT_MAX);                                   /* memPitch */
    put_ints(at, 3, BLOCK_THREADS), put_ints(at, 1, 64);   /* threads per block; its dimensions */
    put_ints(at, 1, INT_MAX), put_ints(at, 2, 65535);      /* grid dimensions */
    put_ints(at, before_13, CLOCK_KHZ);
    put(at, 8, CONSTANT_MEMORY);
    put_ints(at, 1, compute_capability() / 10), put_ints(at, 1, compute_capability() % 10);
    put(at, 8, 512), put(at, 8, 32);                       /* texture alignments */
    put_ints(at, before_13, true);                         /* deviceOverlap */
    put_ints(at, 1, MULTIPROCESSORS);
    put_ints(at, before_13 + 1, false);                    /* kernel time-out, integrated */
    put_ints(at, 1, true), put_ints(at, before_13, 0);     /* canMapHostMemory, computeMode */
    put_ints(at, 39 + before_13, 16384);                   /* texture and surface limits */
    put(at, 8, 512);                                       /* surfaceAlignment */
    put_ints(at, 1, true), put_ints(at, 1, false);         /* concurrentKernels, ECC */
    put_ints(at, 1, device), put_ints(at, 3, 0);           /* PCI bus, device, domain; TCC */
    put_ints(at, 1, 2), put_ints(at, 1, true);             /* copy engines, unifiedAddressing */
    put_ints(at, before_13, CLOCK_KHZ);
    put_ints(at, 1, MEMORY_BUS_BITS), put_ints(at, 1, L2_CACHE);
    put_ints(at, cuda_version >= 1100, 0);                 /* persistingL2CacheMaxSize */
    put_ints(at, 1, MULTIPROCESSOR_THREADS);
    put_ints(at, 3, true);                                 /* stream priorities, L1 caches */
    put(at, 8, (uint64_t)largest_shared_memory());
    put_ints(at, 1, REGISTERS);
    put_ints(at, before_13 ? 11 : 9, false);               /* managed memory, cooperative launch */
    put(at, 8, (uint64_t)largest_shared_memory());
    if (cuda_version >= 1100) put_ints(at, 2, false), put_ints(at, 1, MULTIPROCESSOR_BLOCKS);
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cudaGetDeviceProperties_v2, cudaGetDeviceProperties);

STAND_IN(cudaDeviceGetAttribute, int *value, int attribute, int device) {
    if (check_device(device)) return check_device(device);
    /* Numbered as in cudaDeviceAttr, which the driver's CUdevice_attribute shares. */
    const int answers[][2] = {
        {1, BLOCK_THREADS}, {2, BLOCK_THREADS}, {3, BLOCK_THREADS}, {4, 64},
        {5, INT_MAX}, {6, 65535}, {7, 65535}, {8, BLOCK_SHARED_MEMORY}, {9, CONSTANT_MEMORY},
        {10, WARP}, {12, REGISTERS}, {13, CLOCK_KHZ}, {16, MULTIPROCESSORS}, {20, 0},
        {36, CLOCK_KHZ}, {37, MEMORY_BUS_BITS}, {38, L2_CACHE}, {39, MULTIPROCESSOR_THREADS},
        {41, true}, {75, compute_capability() / 10}, {76, compute_capability() % 10},
        {81, largest_shared_memory()}, {82, REGISTERS}, {97, largest_shared_memory()},
        {102, true}, {103, true}, {106, MULTIPROCESSOR_BLOCKS}, {110, false}, {111, 0},
        {128, false},
    };
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        if (answers[i][0] == attribute) {
            *value = answers[i][1];
            return SUCCESS;
        }
    }
    char detail[64];
    snprintf(detail, sizeof detail, "device attribute %d", attribute);
    return report_unsupported(detail);
}
ALSO_STANDS_IN_FOR(cuDeviceGetAttribute, cudaDeviceGetAttribute);

struct function_attributes {
    size_t shared, constant, local;
    int block_threads, registers, ptx_version, binary_version, cache_mode, dynamic_shared;
};

STAND_IN(cudaFuncGetAttributes, struct function_attributes *attributes) {
    *attributes = (struct function_attributes){
        .block_threads = BLOCK_THREADS,
        .registers = 32,
        .ptx_version = compute_capability(),
        .binary_version = compute_capability(),
        .dynamic_shared = BLOCK_SHARED_MEMORY,
    };
    return SUCCESS;
}
