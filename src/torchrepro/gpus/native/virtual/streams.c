/* Streams. Work that is not captured is done at once, so there is never any to wait for. */
#include "capture.h"

/* The handles below FIRST are CUDA's own streams. torch tags the lowest bits of ours. */
enum { PER_THREAD = 2, NON_BLOCKING = 0x10, FIRST = 0x10000 };

static _Thread_local int last_error;

int fail(int status) {
    if (status != SUCCESS) last_error = status;
    return status;
}

STAND_IN(cudaPeekAtLastError, void) { return last_error; }

STAND_IN(cudaGetLastError, void) {
    int status = last_error;
    last_error = SUCCESS;
    return status;
}

bool is_legacy_stream(void *stream) { return (uintptr_t)stream < PER_THREAD; }

bool is_blocking_stream(void *stream) { return !((uintptr_t)stream & NON_BLOCKING); }

STAND_IN(cudaStreamCreateWithFlags, uintptr_t *stream, unsigned is_non_blocking) {
    static _Atomic uintptr_t last = FIRST;
    *stream = (last += 0x100) | (is_non_blocking ? NON_BLOCKING : 0);
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cudaStreamCreateWithPriority, cudaStreamCreateWithFlags);

STAND_IN(cudaStreamCreate, uintptr_t *stream) { return cudaStreamCreateWithFlags(stream, false); }

STAND_IN(cudaStreamSynchronize, void *stream) {
    bool is_refused = spoil_capture_of(stream) || is_refused_by_a_capture();
    return is_refused ? fail(NOT_WHILE_CAPTURING) : SUCCESS;
}
ALSO_STANDS_IN_FOR(cudaStreamQuery, cudaStreamSynchronize);

STAND_IN(cudaStreamAddCallback, void *stream, void callback(void *, int, void *), void *data) {
    if (spoil_capture_of(stream)) return fail(NOT_WHILE_CAPTURING);
    callback(stream, SUCCESS, data);
    return SUCCESS;
}

struct host_call {
    void (*function)(void *);
    void *data;
};

static int call_on_the_host(const void *data) {
    const struct host_call *call = data;
    call->function(call->data);
    return SUCCESS;
}

STAND_IN(cudaLaunchHostFunc, void *stream, void function(void *), void *data) {
    struct host_call call = {function, data};
    return run_on(stream, call_on_the_host, &call, sizeof call);
}
