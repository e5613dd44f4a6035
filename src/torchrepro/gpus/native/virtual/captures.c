/* Which streams are being captured, and what CUDA refuses meanwhile.
 *
 * scripts/conformance/capture_rules.py has compared each rule with a card.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "capture.h"

enum mode { GLOBAL, THREAD_LOCAL, RELAXED };
enum { NOT_CAPTURING, CAPTURING, SPOILT };

struct capture {
    uint64_t number;
    enum mode mode;
    pthread_t thread;
    int device;
    bool is_spoilt;
    struct graph *graph;
    int count; /* of its streams; it began on the first */
    void *streams[MOST_STREAMS];
    struct point points[MOST_STREAMS];
    struct capture *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct capture *_Atomic captures;
static _Thread_local enum mode own_mode;

static struct capture *find(void *stream, int *place) {
    for (struct capture *each = captures; each; each = each->next) {
        for (*place = 0; *place < each->count; ++*place) {
            if (each->streams[*place] == stream) return each;
        }
    }
    return NULL;
}

static struct capture *numbered(uint64_t number) {
    struct capture *each = captures;
    while (each && each->number != number) each = each->next;
    return each;
}

static int spoil(struct capture *capture, int status) {
    if (capture) capture->is_spoilt = true;
    return status;
}

static int unlocked(int status) {
    pthread_mutex_unlock(&lock);
    return status;
}

bool is_any_capture_open(void) { return captures; }

EXPORTED bool torchrepro_is_any_capture_open(void) { return captures; }

bool is_captured(void *stream) {
    if (!captures) return false;
    pthread_mutex_lock(&lock);
    return unlocked(find(stream, &(int){0}) != NULL);
}

bool is_capture_open(uint64_t capture) {
    pthread_mutex_lock(&lock);
    return unlocked(numbered(capture) != NULL);
}

void spoil_capture(uint64_t capture) {
    pthread_mutex_lock(&lock);
    unlocked(spoil(numbered(capture), SUCCESS));
}

bool spoil_capture_of(void *stream) {
    if (!captures) return false;
    pthread_mutex_lock(&lock);
    struct capture *capture = find(stream, &(int){0});
    return unlocked(spoil(capture, capture != NULL));
}

bool is_refused_by_a_capture(void) {
    if (!captures || own_mode == RELAXED) return false;
    bool is_refused = false;
    pthread_mutex_lock(&lock);
    for (struct capture *each = captures; each; each = each->next) {
        bool is_own = pthread_equal(each->thread, pthread_self());
        if (is_own ? each->mode != RELAXED : each->mode == GLOBAL && own_mode == GLOBAL) {
            is_refused = spoil(each, true);
        }
    }
    return unlocked(is_refused);
}

int note_work(void *stream, struct graph **graph) {
    *graph = NULL;
    if (!captures) return SUCCESS;
    int place;
    pthread_mutex_lock(&lock);
    struct capture *capture = find(stream, &place);
    if (!capture || capture->is_spoilt) return unlocked(capture ? CAPTURE_SPOILT : SUCCESS);
    capture->points[place].work[place]++;
    note_node(*graph = capture->graph);
    return unlocked(SUCCESS);
}

int point_of(void *stream, struct point *point) {
    int place;
    pthread_mutex_lock(&lock);
    struct capture *capture = find(stream, &place);
    if (capture && capture->is_spoilt) return unlocked(CAPTURE_SPOILT);
    *point = capture ? capture->points[place] : (struct point){0};
    return unlocked(SUCCESS);
}

/* A stream that waits for a point of a capture becomes a part of it. */
int wait_for_point(void *stream, const struct point *point) {
    int place;
    pthread_mutex_lock(&lock);
    struct capture *own = find(stream, &place), *other = numbered(point->capture);
    if (own && own->is_spoilt) return unlocked(CAPTURE_SPOILT);
    if (!point->capture) return unlocked(own ? spoil(own, CAPTURE_ISOLATION) : SUCCESS);
    if (!other) return unlocked(spoil(own, INVALID_VALUE));
    if (own && own != other) return unlocked(spoil(own, spoil(other, CAPTURE_MERGE)));
    if (other->is_spoilt) return unlocked(CAPTURE_SPOILT);
    if (is_legacy_stream(stream)) return unlocked(spoil(other, CAPTURE_IMPLICIT));
    if (!own && (other->count == MOST_STREAMS || is_blocking_stream(stream))) {
        return unlocked(report_unsupported("a capture of this stream"));
    }
    if (!own) other->streams[place = other->count++] = stream;
    struct point *reached = &other->points[place];
    reached->capture = other->number;
    for (int i = 0; i < other->count; i++) {
        if (reached->work[i] < point->work[i]) reached->work[i] = point->work[i];
    }
    return unlocked(SUCCESS);
}

STAND_IN(cudaThreadExchangeStreamCaptureMode, enum mode *mode) {
    enum mode earlier = own_mode;
    own_mode = *mode;
    *mode = earlier;
    return SUCCESS;
}

STAND_IN(cudaStreamBeginCapture, void *stream, enum mode mode) {
    static uint64_t last_number;
    if (is_legacy_stream(stream)) return fail(NOT_WHILE_CAPTURING);
    if (is_blocking_stream(stream)) return report_unsupported("a capture of a blocking stream");
    int device = current_device();
    pthread_mutex_lock(&lock);
    if (find(stream, &(int){0})) return unlocked(fail(ILLEGAL_STATE));
    struct capture *capture = allocate(sizeof *capture);
    capture->number = capture->points[0].capture = ++last_number;
    capture->mode = mode;
    capture->thread = pthread_self();
    capture->device = device;
    capture->graph = new_graph(capture->number);
    capture->streams[capture->count++] = stream;
    capture->next = captures;
    captures = capture;
    return unlocked(SUCCESS);
}

static int status_at_the_end(const struct capture *capture) {
    if (capture->mode != RELAXED && !pthread_equal(capture->thread, pthread_self())) {
        return CAPTURE_WRONG_THREAD;
    }
    if (capture->is_spoilt) return CAPTURE_SPOILT;
    for (int i = 1; i < capture->count; i++) {
        if (capture->points[0].work[i] < capture->points[i].work[i]) return CAPTURE_UNJOINED;
    }
    return SUCCESS;
}

STAND_IN(cudaStreamEndCapture, void *stream, struct graph **graph) {
    int place;
    *graph = NULL;
    pthread_mutex_lock(&lock);
    struct capture *capture = find(stream, &place), *before = captures;
    if (!capture) return unlocked(fail(ILLEGAL_STATE));
    if (place > 0) return unlocked(fail(spoil(capture, CAPTURE_UNMATCHED)));
    while (before != capture && before->next != capture) before = before->next;
    if (before == capture) captures = capture->next;
    else before->next = capture->next;
    int status = unlocked(status_at_the_end(capture));
    if (status == SUCCESS) *graph = capture->graph;
    else release_graph(capture->graph);
    free(capture);
    return fail(status);
}

static int describe(void *stream, int *state, uint64_t *number, struct graph **graph) {
    *state = NOT_CAPTURING;
    if (!captures) return SUCCESS;
    pthread_mutex_lock(&lock);
    const struct capture *capture = find(stream, &(int){0});
    if (capture) *state = capture->is_spoilt ? SPOILT : CAPTURING;
    if (capture && number) *number = capture->number;
    if (capture && graph) *graph = capture->graph;
    return unlocked(SUCCESS);
}

STAND_IN(cudaStreamIsCapturing, void *stream, int *state) {
    return describe(stream, state, NULL, NULL);
}
ALSO_STANDS_IN_FOR(cuStreamIsCapturing, cudaStreamIsCapturing);

/* The last node is a token: any call that would look into it has no stand-in. */
STAND_IN(cudaStreamGetCaptureInfo_v3, void *stream, int *state, uint64_t *number,
         struct graph **graph, const void **last_nodes, const void **edges, size_t *count) {
    static const uint64_t plain_edge, *const node = &plain_edge;
    if (last_nodes) *last_nodes = &node;
    if (edges) *edges = &plain_edge;
    if (count) *count = is_captured(stream);
    return describe(stream, state, number, graph);
}

STAND_IN(cudaStreamGetCaptureInfo_v2, void *stream, int *state, uint64_t *number,
         struct graph **graph, const void **last_nodes, size_t *count) {
    return cudaStreamGetCaptureInfo_v3(stream, state, number, graph, last_nodes, NULL, count);
}

/* Before CUDA 13 this name has three arguments. */
STAND_IN(cudaStreamGetCaptureInfo, void *stream, int *state, uint64_t *number, struct graph **graph,
         const void **last_nodes, const void **edges, size_t *count) {
    if (cuda_version < 1300) return describe(stream, state, number, NULL);
    return cudaStreamGetCaptureInfo_v3(stream, state, number, graph, last_nodes, edges, count);
}

STAND_IN(cudaDeviceSynchronize, void) {
    if (!captures) return SUCCESS;
    int status = SUCCESS, device = current_device();
    pthread_mutex_lock(&lock);
    for (struct capture *each = captures; each; each = each->next) {
        if (each->device == device) status = spoil(each, NOT_WHILE_CAPTURING);
    }
    return unlocked(fail(status));
}
