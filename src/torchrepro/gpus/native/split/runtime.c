/* The runtime calls that name a device. Each is checked against the logical ones and sent to 0. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "split.h"

enum { COPY_BY_ADDRESS = 4 }; /* cudaMemcpyDefault */

/* A script's own CUDA_VISIBLE_DEVICES numbers logical devices. The real CUDA would take it for
 * other cards, so while that starts, the variable names the chosen card again. */
static void start_on_the_card(void) {
    static const char variable[] = "CUDA_VISIBLE_DEVICES";
    const char *card = getenv("TORCHREPRO_GPU_CARD"), *list = getenv(variable);
    if (!device_count() || !card || (list && strcmp(list, card) == 0)) return;
    char *logical = list ? strcpy(allocate(strlen(list) + 1), list) : NULL;
    setenv(variable, card, true);
    ORIGINAL("cudaGetDeviceCount", int *)(&(int){0});
    if (logical) setenv(variable, logical, true);
    else unsetenv(variable);
    free(logical);
}

/* torch's first call, and so the one that starts CUDA. */
INTERPOSED(cudaGetDeviceCount, int *count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_on_the_card);
    int status = ORIGINAL("cudaGetDeviceCount", int *)(count);
    if (status == SUCCESS && *count > 0) *count = device_count();
    return status;
}

INTERPOSED(cudaGetDevice, int *device) {
    *device = current_device();
    return SUCCESS;
}

INTERPOSED(cudaSetDevice, int device) {
    static int (*_Atomic set_device)(int); /* torch calls this for every operation */
    if (!set_device) set_device = original("cudaSetDevice");
    int status = select_device(device);
    return status ? status : set_device(0);
}

INTERPOSED(cudaGetDeviceProperties, void *properties, int device) {
    int status = check_device(device);
    return status ? status : ORIGINAL("cudaGetDeviceProperties", void *, int)(properties, 0);
}

INTERPOSED(cudaGetDeviceProperties_v2, void *properties, int device) {
    int status = check_device(device);
    return status ? status : ORIGINAL("cudaGetDeviceProperties_v2", void *, int)(properties, 0);
}

INTERPOSED(cudaDeviceGetAttribute, int *value, int attribute, int device) {
    int status = check_device(device);
    if (status) return status;
    return ORIGINAL("cudaDeviceGetAttribute", int *, int, int)(value, attribute, 0);
}

INTERPOSED(cudaDeviceGetPCIBusId, char *text, int size, int device) {
    int status = check_device(device);
    return status ? status : ORIGINAL("cudaDeviceGetPCIBusId", char *, int, int)(text, size, 0);
}

/* As on virtual GPUs, so torch copies between devices and its kernels stay on their own. */
INTERPOSED(cudaDeviceCanAccessPeer, int *can, int device, int peer) {
    *can = false;
    return check_device(device) ? check_device(device) : check_device(peer);
}

static int copy(void *to, const void *from, size_t size, void *stream) {
    return ORIGINAL("cudaMemcpyAsync", void *, const void *, size_t, int, void *)(
        to, from, size, COPY_BY_ADDRESS, stream);
}

static int wait_for(void *stream) { return ORIGINAL("cudaStreamSynchronize", void *)(stream); }

INTERPOSED(cudaMemcpyPeerAsync, void *to, UNUSED int to_device, const void *from,
           UNUSED int from_device, size_t size, void *stream) {
    return copy(to, from, size, stream);
}

INTERPOSED(cudaMemcpyPeer, void *to, UNUSED int to_device, const void *from,
           UNUSED int from_device, size_t size) {
    return copy(to, from, size, NULL);
}

/* A failure in these stays the runtime's last error, which torch reports at its next check. */

bool device_read(void *host, const void *device, size_t size, void *stream) {
    copy(host, device, size, stream);
    wait_for(stream);
    return true;
}

void device_write(void *device, const void *host, size_t size, UNUSED bool known, void *stream) {
    copy(device, host, size, stream);
    wait_for(stream);
}

void device_copy(void *to, const void *from, size_t size, void *to_stream, void *from_stream) {
    if (to_stream != from_stream) wait_for(from_stream);
    copy(to, from, size, to_stream);
    if (to_stream != from_stream) wait_for(to_stream);
}

bool is_captured(void *stream) {
    int state = 0;
    if (cuda_version >= 1000) ORIGINAL("cudaStreamIsCapturing", void *, int *)(stream, &state);
    return state;
}

/* The collectives wait for the stream, which a capture would refuse where NCCL's do not. */
int run_on(void *stream, work *run, const void *data, UNUSED size_t size) {
    return is_captured(stream) ? report_unsupported("a collective in a CUDA graph") : run(data);
}

const char *our_part_in_a_crash(void) { return NULL; }
