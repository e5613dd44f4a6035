/* Which device bytes are what a real card would hold.
 *
 * Nothing says what a kernel would have written, so skipping one makes all of its device's
 * memory unknown. Bytes become known again when known bytes are copied over them.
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
    struct span *rest = *list;
    *list = NULL;
    while (rest) {
        struct span *span = rest;
        rest = span->next;
        if (span->start < start) add(list, span->start, span->end < start ? span->end : start);
        if (span->end > end) add(list, span->start > end ? span->start : end, span->end);
        free(span);
    }
}

static void mark(int device, uintptr_t start, uintptr_t end, bool known) {
    pthread_mutex_lock(&lock);
    cut(&unknown[device], start, end);
    if (!known) add(&unknown[device], start, end);
    pthread_mutex_unlock(&lock);
}

void skip_kernel(void) {
    report("skipped", "kernels");
    mark(current_device(), 0, UINTPTR_MAX, false);
}

void set_known(const void *address, size_t size, bool known) {
    if (size) mark(owner_of(address), (uintptr_t)address, (uintptr_t)address + size, known);
}

bool is_known(const void *address, size_t size) {
    if (!size || !is_device_memory(address)) return true;
    uintptr_t start = (uintptr_t)address;
    pthread_mutex_lock(&lock);
    const struct span *span = unknown[owner_of(address)];
    while (span && (span->end <= start || span->start >= start + size)) span = span->next;
    pthread_mutex_unlock(&lock);
    return !span;
}
