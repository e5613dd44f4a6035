/* Which device bytes are what a real card would hold.
 *
 * A kernel that is skipped outside an op makes all of its device's memory unknown. Bytes become
 * known again when known bytes are copied over them, or an op computes them.
 */
#include <pthread.h>
#include <stdlib.h>

#include "virtual.h"

struct span {
    uintptr_t start, end;
    struct span *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct span *unknown[MAX_DEVICES];

static void add(struct span **list, uintptr_t start, uintptr_t end) {
    struct span *span = allocate(sizeof *span);
    *span = (struct span){start, end, *list};
    *list = span;
}

static void cut(struct span **list, uintptr_t start, uintptr_t end) {
    while (*list) {
        struct span *span = *list;
        if (span->end <= start || span->start >= end) {
            list = &span->next;
            continue;
        }
        *list = span->next;
        if (span->start < start) add(list, span->start, start);
        if (span->end > end) add(list, end, span->end);
        free(span);
    }
}

static void mark(int device, uintptr_t start, uintptr_t end, bool known) {
    pthread_mutex_lock(&lock);
    cut(&unknown[device], start, end);
    if (!known) add(&unknown[device], start, end);
    pthread_mutex_unlock(&lock);
    if (!known) tell_sharers_of_unknown(device, start, end);
}

EXPORTED void torchrepro_forget_device(int device) {
    report("skipped", "kernels");
    mark(device, 0, UINTPTR_MAX, false);
}

void set_known(const void *address, size_t size, bool known) {
    if (size) mark(owner_of(address), (uintptr_t)address, (uintptr_t)address + size, known);
}

bool is_known_here(const void *address, size_t size) {
    if (!size || !is_device_memory(address)) return true;
    uintptr_t start = (uintptr_t)address;
    pthread_mutex_lock(&lock);
    const struct span *span = unknown[owner_of(address)];
    while (span && (span->end <= start || span->start >= start + size)) span = span->next;
    pthread_mutex_unlock(&lock);
    return !span;
}

bool is_known(const void *address, size_t size) {
    uintptr_t start = (uintptr_t)address;
    return is_known_here(address, size) && !(size && is_doubted_by_a_sharer(start, start + size));
}

EXPORTED bool torchrepro_is_known(const void *address, size_t size) {
    return is_known(address, size);
}

EXPORTED void torchrepro_set_known(const void *address, size_t size, bool known) {
    if (is_device_memory(address)) set_known(address, size, known);
}

EXPORTED bool torchrepro_is_all_known(void) {
    bool all = true;
    pthread_mutex_lock(&lock);
    for (int device = 0; device < MAX_DEVICES; device++) all &= !unknown[device];
    pthread_mutex_unlock(&lock);
    return all && !is_doubted_by_a_sharer(0, UINTPTR_MAX);
}
