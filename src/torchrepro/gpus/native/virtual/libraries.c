/* The streams of cuBLAS, cuDNN and cuFFT, and how each of them fails during a capture. */
#include "capture.h"

enum library { CUBLAS, CUDNN, CUFFT };
enum { CUDNN_INTERNAL = 4000, CUDNN_ALLOCATION_FAILED = 4004 };

/* torch sets a library's stream before each use, in the thread that uses it. */
static _Thread_local void *streams[3];

static enum library library_of(const char *name) {
    if (has_vendor_prefix(name, "cudnn")) return CUDNN;
    return has_vendor_prefix(name, "cufft") ? CUFFT : CUBLAS;
}

/* cuDNN 9 has renumbered its errors. */
static int cudnn_internal_error(int since_9) {
    enum { BEFORE_9 = 4 };
    return cudnn_version && cudnn_version() >= 90000 ? since_9 : BEFORE_9;
}

void set_library_stream(const char *name, void *stream) { streams[library_of(name)] = stream; }

void *library_stream(const char *name) { return streams[library_of(name)]; }

int skip_library_kernel(const char *name, void *stream) {
    enum { CUBLAS_EXECUTION_FAILED = 13, CUFFT_EXECUTION_FAILED = 6 };
    if (skip_kernel(stream) == SUCCESS) return SUCCESS;
    if (library_of(name) == CUDNN) return cudnn_internal_error(CUDNN_INTERNAL);
    return library_of(name) == CUBLAS ? CUBLAS_EXECUTION_FAILED : CUFFT_EXECUTION_FAILED;
}

/* A library allocates when it starts, which is why a capture needs a warm-up. */
int status_of_starting(const char *name) {
    enum { CUBLAS_NOT_INITIALIZED = 1, CUFFT_INTERNAL = 5 };
    if (!is_refused_by_a_capture()) return SUCCESS;
    if (library_of(name) == CUDNN) return cudnn_internal_error(CUDNN_ALLOCATION_FAILED);
    return library_of(name) == CUBLAS ? CUBLAS_NOT_INITIALIZED : CUFFT_INTERNAL;
}

/* A lean stack has no cuDNN to name the errors that are given here. */
static const char *cudnn_error_in_words(int status) {
    if (status == CUDNN_ALLOCATION_FAILED) {
        return "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED";
    }
    if (status == cudnn_internal_error(CUDNN_INTERNAL)) return "CUDNN_STATUS_INTERNAL_ERROR";
    return status == SUCCESS ? "CUDNN_STATUS_SUCCESS" : "not available on a virtual GPU";
}
ALSO_STANDS_IN_FOR(cudnnGetErrorString, cudnn_error_in_words);

STAND_IN(cudnnGetStream, UNUSED void *handle, void **stream) {
    *stream = streams[CUDNN];
    return SUCCESS;
}
