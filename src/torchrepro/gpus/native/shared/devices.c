/* The logical devices: how many there are, and which one each thread is on. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "layer.h"

int cuda_version = 900; /* the oldest builds have no shared runtime to read it from */

static _Thread_local int current;
static atomic_bool used[MAX_DEVICES];

/* The runtime's file is named like libcudart-1b201d85.so.10.1 or libcudart.so.13. */
bool note_cuda_runtime(const char *object) {
    const char *name = strstr(object, "/libcudart");
    const char *suffix = name ? strstr(name, ".so.") : NULL;
    int major = 0, minor = 0;
    if (!suffix || sscanf(suffix, ".so.%d.%d", &major, &minor) < 1) return false;
    cuda_version = major * 100 + minor * 10;
    return true;
}

/* In cudaPointerAttributes, CUDA 10 alone has two type fields ahead of the device. */
int pointer_device_field(void) { return cuda_version / 100 == 10 ? 2 : 1; }

int device_count(void) {
    const char *setting = getenv("TORCHREPRO_GPU_COUNT");
    int count = setting ? atoi(setting) : 1;
    if (count > MAX_DEVICES) count = MAX_DEVICES;

    /* Scripts often set this themselves. A UUID names the real card under the split mode. */
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list || strncmp(list, "GPU-", 4) == 0) return count;
    int visible = 0;
    for (char *end; visible < count; list = end + 1) {
        long ordinal = strtol(list, &end, 10);
        if (end == list || ordinal < 0 || ordinal >= count) break;
        visible++;
        if (*end != ',') break;
    }
    return visible;
}

int current_device(void) { return current; }

int check_device(int device) {
    int invalid_device = cuda_version >= 1010 ? 101 : 10; /* 10.1 renumbered the errors */
    return device >= 0 && device < device_count() ? SUCCESS : invalid_device;
}

int select_device(int device) {
    int status = check_device(device);
    if (status == SUCCESS) {
        current = device;
        mark_device_used(device);
    }
    return status;
}

void mark_device_used(int device) { used[device] = true; }

bool device_was_used(int device) { return device >= 0 && device < MAX_DEVICES && used[device]; }
