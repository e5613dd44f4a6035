/* CUDA's events. Each is complete once it is recorded, unless that was into a capture. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "capture.h"

enum { NO_TIMING = 2, INTERPROCESS = 4, EXTERNAL = 1 };

struct event {
    unsigned flags;
    bool is_recorded;
    _Atomic int64_t time;
    struct point *point; /* if it was last recorded into a capture */
    struct event *next_unused;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Never freed, so that a caller's use of a destroyed event cannot damage the heap. */
static struct event *unused;

STAND_IN(cudaEventCreateWithFlags, struct event **made, unsigned flags) {
    if (flags & INTERPROCESS && !(flags & NO_TIMING)) return fail(INVALID_VALUE);
    pthread_mutex_lock(&lock);
    *made = unused ? unused : allocate(sizeof **made);
    unused = (*made)->next_unused;
    **made = (struct event){.flags = flags};
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

STAND_IN(cudaEventCreate, struct event **made) { return cudaEventCreateWithFlags(made, 0); }

static void set_point(struct event *event, const struct point *point) {
    pthread_mutex_lock(&lock);
    free(event->point);
    event->point = point ? memcpy(allocate(sizeof *point), point, sizeof *point) : NULL;
    event->is_recorded = true;
    pthread_mutex_unlock(&lock);
}

/* False if it was never recorded. */
static bool get_point(const struct event *event, struct point *point) {
    pthread_mutex_lock(&lock);
    point->capture = 0;
    if (event->point) *point = *event->point;
    bool is_recorded = event->is_recorded;
    pthread_mutex_unlock(&lock);
    return is_recorded;
}

STAND_IN(cudaEventDestroy, struct event *event) {
    if (!event) return fail(INVALID_HANDLE);
    set_point(event, NULL);
    pthread_mutex_lock(&lock);
    event->next_unused = unused;
    unused = event;
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

static int stamp(const void *data) {
    struct event *event = *(struct event *const *)data;
    if (!(event->flags & NO_TIMING)) event->time = tick_the_clock();
    return SUCCESS;
}

/* An external record or wait is a node of the graph, and ties no streams together. */
STAND_IN(cudaEventRecordWithFlags, struct event *event, void *stream, unsigned flags) {
    if (!event) return fail(INVALID_HANDLE);
    struct point point;
    point.capture = 0;
    int status = SUCCESS;
    if (flags & EXTERNAL || !is_captured(stream)) {
        status = run_on(stream, stamp, &event, sizeof event);
    } else {
        status = point_of(stream, &point);
    }
    if (status == SUCCESS) set_point(event, point.capture ? &point : NULL);
    return fail(status);
}

STAND_IN(cudaEventRecord, struct event *event, void *stream) {
    return cudaEventRecordWithFlags(event, stream, 0);
}

STAND_IN(cudaStreamWaitEvent, void *stream, const struct event *event, unsigned flags) {
    if (!event) return fail(INVALID_HANDLE);
    if (flags & EXTERNAL) return fail(note_work(stream, &(struct graph *){NULL}));
    struct point point;
    return get_point(event, &point) ? fail(wait_for_point(stream, &point)) : SUCCESS;
}

static int status_of(const struct point *point) {
    if (!point->capture) return SUCCESS;
    return is_capture_open(point->capture) ? CAPTURED_EVENT : INVALID_VALUE;
}

STAND_IN(cudaEventQuery, const struct event *event) {
    if (!event) return fail(INVALID_HANDLE);
    struct point point;
    get_point(event, &point);
    if (!point.capture) return is_refused_by_a_capture() ? fail(NOT_WHILE_CAPTURING) : SUCCESS;
    spoil_capture(point.capture);
    return fail(status_of(&point));
}
ALSO_STANDS_IN_FOR(cudaEventSynchronize, cudaEventQuery);

STAND_IN(cudaEventElapsedTime, float *milliseconds, const struct event *start,
         const struct event *stop) {
    const struct event *const both[] = {start, stop};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        struct point point;
        if (!both[i] || !get_point(both[i], &point) || both[i]->flags & NO_TIMING) {
            return fail(INVALID_HANDLE);
        }
        if (point.capture) return fail(status_of(&point));
    }
    *milliseconds = milliseconds_between(start->time, stop->time, __builtin_return_address(0));
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cudaEventElapsedTime_v2, cudaEventElapsedTime);

STAND_IN(cudaIpcGetEventHandle, struct ipc_handle *handle, const struct event *event) {
    if (!event || !(event->flags & INTERPROCESS)) return fail(INVALID_HANDLE);
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &(pid_t){getpid()}, sizeof(pid_t));
    return SUCCESS;
}

STAND_IN(cudaIpcOpenEventHandle, struct event **opened, struct ipc_handle handle) {
    if (memcmp(&handle, &(pid_t){getpid()}, sizeof(pid_t)) == 0) return fail(INVALID_CONTEXT);
    return cudaEventCreateWithFlags(opened, INTERPROCESS | NO_TIMING);
}
