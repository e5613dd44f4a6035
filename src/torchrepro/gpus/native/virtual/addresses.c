/* Device addresses: one fixed range for each device, handed out in a chosen order. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "memory.h"

/* Clear of where Linux puts things in any of its layouts, so they are the same on every run. */
#ifndef FIRST_ADDRESS
#define FIRST_ADDRESS ((uintptr_t)0x160000000000)
#define RANGE_SIZE ((uintptr_t)2 << 40)
#endif

/* Positions count from the end of the range at which allocation starts. */
struct block {
    uintptr_t position, address;
    size_t size;
    struct block *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *blocks[PINNED + 1];

size_t memory_size_of(int owner) {
    const char *setting = getenv("TORCHREPRO_GPU_MEMORY");
    size_t size = setting ? strtoull(setting, NULL, 10) : (size_t)16 << 30;
    return owner != PINNED && size < RANGE_SIZE / 4 ? size : RANGE_SIZE / 4;
}

static bool addresses_ascend(void) {
    const char *setting = getenv("TORCHREPRO_GPU_ORDER");
    return setting && strcmp(setting, "ascending") == 0;
}

int owner_of(const void *address) {
    uintptr_t index = ((uintptr_t)address - FIRST_ADDRESS) / RANGE_SIZE;
    return index <= PINNED ? (int)index : NO_DEVICE;
}

bool is_device_memory(const void *address) {
    return owner_of(address) != NO_DEVICE && owner_of(address) != PINNED;
}

size_t in_granules(size_t size) { return (size + GRANULE - 1) / GRANULE * GRANULE; }

void *take_addresses(int owner, size_t size) {
    uintptr_t position = 0, address = 0;
    pthread_mutex_lock(&lock);
    struct block **link = &blocks[owner];
    for (; *link && (*link)->position - position < size; link = &(*link)->next) {
        position = (*link)->position + (*link)->size;
    }
    if (size <= RANGE_SIZE - position) {
        address = FIRST_ADDRESS + (uintptr_t)owner * RANGE_SIZE +
                  (addresses_ascend() ? position : RANGE_SIZE - position - size);
        struct block *block = allocate(sizeof *block);
        *block = (struct block){position, address, size, *link};
        *link = block;
    }
    pthread_mutex_unlock(&lock);
    return (void *)address;
}

size_t give_addresses_back(void *address) {
    if (owner_of(address) == NO_DEVICE) return 0;
    pthread_mutex_lock(&lock);
    struct block **link = &blocks[owner_of(address)];
    while (*link && (*link)->address != (uintptr_t)address) link = &(*link)->next;
    struct block *block = *link;
    if (block) *link = block->next;
    pthread_mutex_unlock(&lock);
    size_t size = block ? block->size : 0;
    free(block);
    return size;
}
