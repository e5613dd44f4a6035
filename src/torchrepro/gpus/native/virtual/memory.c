/* Device memory: one fixed address range per device, handed out in a chosen order. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "virtual.h"

/* Far from where Linux puts anything by itself, so addresses are the same on every run. */
#ifndef FIRST_ADDRESS
#define FIRST_ADDRESS ((uintptr_t)0x200000000000)
#define RANGE_SIZE ((uintptr_t)1 << 40)
#endif
#define GRANULE ((size_t)2 << 20) /* a real card's page */

enum { OUT_OF_MEMORY = 2 };

/* Positions count from the end of the range at which allocation starts. */
struct block {
    uintptr_t position, address;
    size_t size;
    struct block *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *blocks[PINNED + 1];
static size_t in_use[PINNED + 1];

size_t device_memory_size(void) {
    const char *setting = getenv("TORCHREPRO_GPU_MEMORY");
    size_t size = setting ? strtoull(setting, NULL, 10) : (size_t)16 << 30;
    return size < RANGE_SIZE / 2 ? size : RANGE_SIZE / 2;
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

static int take_block(int owner, size_t size, void **taken) {
    size_t limit = owner == PINNED ? RANGE_SIZE / 2 : device_memory_size();
    if (size > limit) return OUT_OF_MEMORY;
    size = (size + GRANULE - 1) / GRANULE * GRANULE;
    if (in_use[owner] + size > limit) return OUT_OF_MEMORY;

    uintptr_t position = 0;
    struct block **link = &blocks[owner];
    for (; *link && (*link)->position - position < size; link = &(*link)->next) {
        position = (*link)->position + (*link)->size;
    }
    if (position + size > RANGE_SIZE) return OUT_OF_MEMORY;
    uintptr_t address = FIRST_ADDRESS + (uintptr_t)owner * RANGE_SIZE +
                        (addresses_ascend() ? position : RANGE_SIZE - position - size);
    *taken = mmap((void *)address, size, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*taken != (void *)address) {
        if (*taken != MAP_FAILED) munmap(*taken, size);
        return report_unsupported("device memory that the host would not map");
    }
    struct block *block = allocate(sizeof *block);
    *block = (struct block){position, address, size, *link};
    *link = block;
    in_use[owner] += size;
    return SUCCESS;
}

static int allocate_on(int owner, size_t size, void **address) {
    *address = NULL;
    if (size == 0) return SUCCESS;
    pthread_mutex_lock(&lock);
    int status = take_block(owner, size, address);
    pthread_mutex_unlock(&lock);
    return status;
}

STAND_IN(cudaMalloc, void **address, size_t size) {
    mark_device_used(current_device());
    return allocate_on(current_device(), size, address);
}

STAND_IN(cudaHostAlloc, void **address, size_t size) { return allocate_on(PINNED, size, address); }
ALSO_STANDS_IN_FOR(cudaMallocHost, cudaHostAlloc);

STAND_IN(cudaFree, void *address) {
    if (!address) return SUCCESS;
    int owner = owner_of(address);
    struct block *block = NULL;
    pthread_mutex_lock(&lock);
    for (struct block **link = owner == NO_DEVICE ? &block : &blocks[owner]; *link;
         link = &(*link)->next) {
        if ((*link)->address == (uintptr_t)address) {
            block = *link;
            *link = block->next;
            in_use[owner] -= block->size;
            munmap(address, block->size);
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    if (!block) return report_unsupported("cudaFree of memory that was not allocated");
    free(block);
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cudaFreeHost, cudaFree);

STAND_IN(cudaMemGetInfo, size_t *available, size_t *total) {
    pthread_mutex_lock(&lock);
    *total = device_memory_size();
    *available = *total - in_use[current_device()];
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

STAND_IN(cudaPointerGetAttributes, int *attributes, void *address) {
    enum { UNREGISTERED, HOST, DEVICE };
    int owner = owner_of(address);
    if (owner == NO_DEVICE && cuda_version < 1100) return cuda_version >= 1010 ? 1 : 11;
    int type = owner == NO_DEVICE ? UNREGISTERED : owner == PINNED ? HOST : DEVICE;
    attributes[0] = attributes[1] = type;
    attributes[pointer_device_field()] = type == DEVICE ? owner : 0;
    void **pointers = (void **)(attributes + 2 * pointer_device_field());
    pointers[0] = type == UNREGISTERED ? NULL : address;
    pointers[1] = type == DEVICE ? NULL : address;
    if (cuda_version < 1100) *(int *)(pointers + 2) = false; /* isManaged */
    return SUCCESS;
}
