/* Which logical device each allocation was made on, for code that asks about a pointer. */
#include <pthread.h>
#include <stdlib.h>

#include "split.h"

struct allocation {
    uintptr_t start;
    size_t size;
    int device;
    struct allocation *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *allocations;

static struct allocation **link_to(const void *address) {
    struct allocation **link = &allocations;
    while (*link && (uintptr_t)address - (*link)->start >= (*link)->size) link = &(*link)->next;
    return link;
}

INTERPOSED(cudaMalloc, void **address, size_t size) {
    int status = ORIGINAL("cudaMalloc", void **, size_t)(address, size);
    if (status == SUCCESS && size) {
        struct allocation *added = allocate(sizeof *added);
        pthread_mutex_lock(&lock);
        *added = (struct allocation){(uintptr_t)*address, size, current_device(), allocations};
        allocations = added;
        pthread_mutex_unlock(&lock);
    }
    return status;
}

INTERPOSED(cudaFree, void *address) {
    pthread_mutex_lock(&lock);
    struct allocation **link = link_to(address), *found = *link;
    if (found) *link = found->next;
    pthread_mutex_unlock(&lock);
    free(found);
    return ORIGINAL("cudaFree", void *)(address);
}

INTERPOSED(cudaPointerGetAttributes, int *attributes, const void *address) {
    int status = ORIGINAL("cudaPointerGetAttributes", int *, const void *)(attributes, address);
    pthread_mutex_lock(&lock);
    const struct allocation *found = *link_to(address);
    if (status == SUCCESS && found) attributes[pointer_device_field()] = found->device;
    pthread_mutex_unlock(&lock);
    return status;
}
