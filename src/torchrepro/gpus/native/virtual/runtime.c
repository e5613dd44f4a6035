/* The runtime and driver calls that need more than a rule. */
#include <stdio.h>

#include "virtual.h"

STAND_IN(cudaGetDeviceCount, int *count) {
    int no_device = cuda_version >= 1010 ? 100 : 38;
    *count = device_count();
    return *count ? SUCCESS : no_device;
}
ALSO_STANDS_IN_FOR(cuDeviceGetCount, cudaGetDeviceCount);

STAND_IN(cudaGetDevice, int *device) {
    *device = current_device();
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cuCtxGetDevice, cudaGetDevice);

STAND_IN(cudaSetDevice, int device) { return select_device(device); }

STAND_IN(cudaRuntimeGetVersion, int *version) {
    *version = cuda_version / 100 * 1000 + cuda_version % 100;
    return SUCCESS;
}

/* The last driver of the runtime's major version: the file name does not give every minor. */
STAND_IN(cudaDriverGetVersion, int *version) {
    *version = cuda_version / 100 * 1000 + 90;
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cuDriverGetVersion, cudaDriverGetVersion);

STAND_IN(cudaDeviceGetStreamPriorityRange, int *least, int *greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -3;
    return SUCCESS;
}

STAND_IN(cudaDeviceGetPCIBusId, char *text, int size, int device) {
    snprintf(text, (size_t)size, "0000:%02x:00.0", device);
    return check_device(device);
}

STAND_IN(cudaGetDriverEntryPoint, const char *name, void **function, UNUSED uint64_t flags,
         int *status) {
    *function = function_for(name);
    if (cuda_version >= 1200 && status) *status = SUCCESS; /* an argument only since 12.0 */
    return SUCCESS;
}

STAND_IN(cudaGetDriverEntryPointByVersion, const char *name, void **function,
         UNUSED unsigned version, uint64_t flags, int *status) {
    return cudaGetDriverEntryPoint(name, function, flags, status);
}

STAND_IN(cuDeviceGet, int *device, int ordinal) {
    *device = ordinal;
    return check_device(ordinal);
}

STAND_IN(cuDevicePrimaryCtxGetState, int device, unsigned *flags, int *active) {
    *flags = 0;
    *active = device_was_used(device);
    return SUCCESS;
}

STAND_IN(cuGetErrorString, int status, const char **text) {
    switch (status) {
    case SUCCESS: *text = "no error"; break;
    case INVALID_VALUE: *text = "invalid argument"; break;
    case OUT_OF_MEMORY: *text = "out of memory"; break;
    case CAPTURE_SPOILT: *text = "operation failed due to a previous error during capture"; break;
    default: *text = "unknown error";
    }
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cuGetErrorName, cuGetErrorString);

/* NVML neither starts CUDA nor heeds CUDA_VISIBLE_DEVICES; torch applies that itself. */
STAND_IN(nvmlDeviceGetCount_v2, int *count) {
    *count = installed_device_count();
    return SUCCESS;
}
