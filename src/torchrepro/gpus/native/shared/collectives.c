#include "collectives.h"

#include <stdlib.h>
#include <string.h>

#include "layer.h"
#include "reduce.h"

struct batch {
    size_t count;
    struct operation operations[];
};

static _Thread_local struct batch *pending;
static _Thread_local int depth;

static size_t size_of_batch(size_t count) {
    return sizeof(struct batch) + count * sizeof(struct operation);
}

static size_t message_size(const struct operation *op) {
    return op->count * element_size(op->type);
}

/* Whether bytes go from one rank to the other. For SEND and RECEIVE, `root` is the peer. */
static bool flows(const struct operation *op, int from, int to) {
    switch (op->collective) {
    case BROADCAST:
    case SCATTER: return from == op->root;
    case REDUCE:
    case GATHER: return to == op->root;
    case SEND: return from == op->box->rank && to == op->root;
    case RECEIVE: return from == op->root && to == op->box->rank;
    default: return true;
    }
}

/* Whether the input holds a piece for each rank. */
static bool deals_out(enum collective kind) {
    return kind == REDUCE_SCATTER || kind == ALL_TO_ALL || kind == SCATTER;
}

/* Whether the output holds a piece from each rank. */
static bool lines_up(enum collective kind) {
    return kind == ALL_GATHER || kind == ALL_TO_ALL || kind == GATHER;
}

static bool send_part(const struct operation *op) {
    size_t size = message_size(op);
    void *bytes = allocate(size);
    bool ok = true;
    for (int to = 0; ok && op->collective != RECEIVE && to < op->box->ranks; to++) {
        if (!flows(op, op->box->rank, to)) continue;
        size_t offset = deals_out(op->collective) ? (size_t)to * size : 0;
        bool known = device_read(bytes, (const char *)op->input + offset, size, op->stream);
        ok = post(op->box, to, bytes, size, known);
    }
    free(bytes);
    return ok;
}

static bool receive_part(const struct operation *op) {
    size_t size = message_size(op);
    char *bytes = allocate(size * (size_t)op->box->ranks);
    int senders = 0;
    bool ok = true, all_known = true;
    for (int from = 0; ok && op->collective != SEND && from < op->box->ranks; from++) {
        if (!flows(op, from, op->box->rank)) continue;
        bool known;
        ok = take(op->box, from, bytes + size * (size_t)senders++, size, &known);
        all_known &= known;
    }
    if (ok && senders > 0) {
        if (lines_up(op->collective)) size *= (size_t)senders;
        else if (senders > 1) reduce_arrays(bytes, op->count, senders, op->type, op->reduction);
        device_write(op->output, bytes, size, all_known, op->stream);
    }
    free(bytes);
    return ok;
}

/* DataParallel broadcasts on every step. With all ranks in this batch, copy on the device. */
static void broadcast_directly(const struct batch *batch, size_t start, bool *done) {
    const struct operation *first = &batch->operations[start], *members[MAX_RANKS] = {0};
    int found = 0;
    for (size_t i = start; i < batch->count; i++) {
        const struct operation *op = &batch->operations[i];
        if (done[i] || strcmp(op->box->group, first->box->group) != 0 || members[op->box->rank]) {
            continue;
        }
        if (op->collective != BROADCAST || op->root != first->root ||
            message_size(op) != message_size(first)) {
            return;
        }
        members[op->box->rank] = op;
        found++;
    }
    if (found < first->box->ranks) return;
    const struct operation *root = members[first->root];
    for (int rank = 0; rank < found; rank++) {
        const struct operation *op = members[rank];
        if (op->output != root->input) {
            device_copy(op->output, root->input, message_size(op), op->stream, root->stream);
        }
        done[op - batch->operations] = true;
    }
}

static int carry_out(const void *data) {
    const struct batch *batch = data;
    bool ok = true, *done = allocate(batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        if (!done[i]) broadcast_directly(batch, i, done);
        if (!done[i]) ok = ok && send_part(&batch->operations[i]);
    }
    for (size_t i = 0; i < batch->count; i++) {
        if (!done[i]) ok = ok && receive_part(&batch->operations[i]);
    }
    free(done);
    return ok ? SUCCESS : report_unsupported("a collective whose ranks disagree on its size");
}

static int start_on_its_stream(const struct batch *batch) {
    void *stream = batch->operations[0].stream;
    for (size_t i = 1; i < batch->count; i++) {
        void *other = batch->operations[i].stream;
        if (other != stream && (is_captured(other) || is_captured(stream))) {
            return report_unsupported("a capture of collectives on several streams at once");
        }
    }
    return run_on(stream, carry_out, batch, size_of_batch(batch->count));
}

void begin_batch(void) { depth++; }

int end_batch(void) {
    if (depth > 0 && --depth > 0) return SUCCESS;
    int status = pending ? start_on_its_stream(pending) : SUCCESS;
    drop_batch();
    return status;
}

void drop_batch(void) {
    depth = 0;
    free(pending);
    pending = NULL;
}

int submit(struct operation operation) {
    if (!element_size(operation.type) || operation.reduction < 0 || operation.reduction > AVERAGE ||
        operation.root < 0 || operation.root >= operation.box->ranks) {
        return report_unsupported("a collective with this element type, reduction or root");
    }
    size_t count = pending ? pending->count : 0;
    struct batch *grown = allocate(size_of_batch(count + 1));
    if (pending) memcpy(grown, pending, size_of_batch(count));
    grown->operations[grown->count++] = operation;
    free(pending);
    pending = grown;
    begin_batch();
    return end_batch();
}
