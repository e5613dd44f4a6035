/* The runtime's calls that share device memory between processes. */
#include <string.h>

#include "memory.h"

_Static_assert(sizeof(struct extent) <= sizeof(struct ipc_handle), "a handle holds an extent");

STAND_IN(cudaIpcGetMemHandle, struct ipc_handle *handle, void *address) {
    struct backing *backing = is_device_memory(address) ? backing_at(address) : NULL;
    if (!backing || backing->is_opened) return fail(INVALID_VALUE);
    if (!share_mapped(backing)) return report_unsupported("memory that the host would not share");
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &backing->extent, sizeof backing->extent);
    return SUCCESS;
}

STAND_IN(cudaIpcOpenMemHandle, void **address, struct ipc_handle handle) {
    struct extent extent;
    struct backing *backing;
    memcpy(&extent, &handle, sizeof extent);
    mark_device_used(current_device());
    int status = open_backing(&extent, &backing);
    if (status != SUCCESS) return fail(status);
    if (share_mapped(backing)) return place_backing(backing, OPENED, address);
    release_backing(backing);
    return report_unsupported("memory that the host would not share");
}

STAND_IN(cudaIpcCloseMemHandle, void *address) {
    return remove_backing(address, OPENED) ? SUCCESS : fail(INVALID_VALUE);
}
