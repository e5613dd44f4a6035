/* The driver's calls that map memory by hand, on which torch builds its expandable segments. */
#include <linux/memfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memory.h"

enum { ON_A_DEVICE = 1, AS_A_DESCRIPTOR = 1, NOT_SUPPORTED = 801 };

/* How CUmemAllocationProp begins. */
struct properties {
    int type, handle_types, location, device;
};

STAND_IN(cuMemGetAllocationGranularity, size_t *size) {
    *size = GRANULE;
    return SUCCESS;
}

/* On a card these belong to no device. torch maps them on the current one. */
STAND_IN(cuMemAddressReserve, void **address, size_t size) {
    *address = take_addresses(current_device(), in_granules(size));
    return *address ? SUCCESS : report_unsupported("so many expandable segments");
}

STAND_IN(cuMemAddressFree, void *address) {
    return give_addresses_back(address) ? SUCCESS : INVALID_VALUE;
}

STAND_IN(cuMemCreate, struct backing **made, size_t size, const struct properties *properties) {
    if (properties->location != ON_A_DEVICE) return report_unsupported("cuMemCreate on the host");
    if (properties->handle_types & ~AS_A_DESCRIPTOR) return NOT_SUPPORTED; /* there is no fabric */
    if (size % GRANULE || check_device(properties->device)) return INVALID_VALUE;
    mark_device_used(properties->device);
    return make_backing(properties->device, size, made);
}

STAND_IN(cuMemRelease, struct backing *backing) {
    release_backing(backing);
    return SUCCESS;
}

STAND_IN(cuMemMap, void *address, size_t size, size_t offset, struct backing *backing) {
    bool is_on_its_device = backing->is_opened || owner_of(address) == backing->owner;
    if (offset || size != backing->extent.size || !is_on_its_device) {
        return report_unsupported("cuMemMap of a part, or on another device");
    }
    return map_backing(address, backing, MAPPED_BY_HAND);
}

STAND_IN(cuMemUnmap, void *address, size_t size) {
    return unmap_backings(address, size, MAPPED_BY_HAND) ? SUCCESS : INVALID_VALUE;
}

/* The descriptor is of a small file that says where the bytes are. */
STAND_IN(cuMemExportToShareableHandle, int *file, struct backing *backing, int type) {
    if (type != AS_A_DESCRIPTOR) return NOT_SUPPORTED;
    *file = (int)syscall(SYS_memfd_create, "virtual GPU handle", MFD_CLOEXEC);
    bool is_written = write(*file, &backing->extent, sizeof(struct extent)) > 0;
    return is_written && share_mapped(backing) ? SUCCESS : report_unsupported("this export");
}

STAND_IN(cuMemImportFromShareableHandle, struct backing **opened, intptr_t file, int type) {
    struct extent extent;
    if (type != AS_A_DESCRIPTOR) return NOT_SUPPORTED;
    if (pread((int)file, &extent, sizeof extent, 0) != sizeof extent) return INVALID_VALUE;
    if (open_backing(&extent, opened) == SUCCESS && share_mapped(*opened)) return SUCCESS;
    return report_unsupported("this import");
}

/* torch asks this before it chooses a kind of handle. The card is in no fabric. */
STAND_IN(nvmlDeviceGetGpuFabricInfoV, UNUSED void *device, unsigned char *info) {
    enum { STATE_OFFSET = 28, NO_FABRIC = 0 };
    info[STATE_OFFSET] = NO_FABRIC;
    return SUCCESS;
}
