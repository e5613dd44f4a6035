/* The runtime's calls that allocate, free and describe memory. */
#include "memory.h"

int place_backing(struct backing *backing, enum mapping_kind kind, void **address) {
    *address = take_addresses(backing->owner, backing->extent.size);
    int status = *address ? map_backing(*address, backing, kind) : OUT_OF_MEMORY;
    if (status != SUCCESS) {
        give_addresses_back(*address);
        *address = NULL;
    }
    release_backing(backing); /* it now lives as long as its mapping */
    return status;
}

bool remove_backing(void *address, enum mapping_kind kind) {
    return unmap_backings(address, 1, kind) && give_addresses_back(address);
}

static int allocate_on(int owner, size_t size, void **address) {
    *address = NULL;
    if (is_refused_by_a_capture()) return fail(NOT_WHILE_CAPTURING);
    if (size == 0) return SUCCESS;
    struct backing *backing;
    int status = make_backing(owner, size, &backing);
    return status ? status : place_backing(backing, ALLOCATED, address);
}

STAND_IN(cudaMalloc, void **address, size_t size) {
    mark_device_used(current_device());
    return allocate_on(current_device(), size, address);
}

STAND_IN(cudaHostAlloc, void **address, size_t size) { return allocate_on(PINNED, size, address); }
ALSO_STANDS_IN_FOR(cudaMallocHost, cudaHostAlloc);

STAND_IN(cudaFree, void *address) {
    if (is_refused_by_a_capture()) return fail(NOT_WHILE_CAPTURING);
    if (!address || remove_backing(address, ALLOCATED)) return SUCCESS;
    return report_unsupported("cudaFree of memory that was not allocated");
}
ALSO_STANDS_IN_FOR(cudaFreeHost, cudaFree);

STAND_IN(cudaMemGetInfo, size_t *available, size_t *total) {
    *total = memory_size_of(current_device());
    *available = *total - memory_in_use(current_device());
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
