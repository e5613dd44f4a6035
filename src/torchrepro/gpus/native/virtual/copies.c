/* Copies move real bytes, and carry along whether those bytes are known. */
#include <string.h>

#include "virtual.h"

struct copy {
    char *to;
    const char *from;
    size_t size, rows, to_pitch, from_pitch;
};

struct fill {
    void *to;
    int byte;
    size_t size;
};

static void write_bytes(void *to, const void *from, size_t size, bool known) {
    if (!size) return;
    memmove(to, from, size);
    if (is_device_memory(to)) set_known(to, size, known);
    else if (!known) report_readback("a copy to the host");
}

/* Addresses say where each side lies, so the direction does not matter. */
STAND_IN(cudaMemcpy, void *to, const void *from, size_t size) {
    if (!size || !torchrepro_can_reach(to, size)) return SUCCESS;
    bool is_read = is_device_memory(from) && !is_device_memory(to);
    if (!torchrepro_can_reach(from, size)) {
        if (is_read) report_readback("a copy to the host");
        return SUCCESS;
    }
    if (is_read && is_in_debt() && guess()) {
        memset(to, 0, size); /* a count or a status, which is safest as zero */
        return SUCCESS;
    }
    if (is_read) torchrepro_note_read();
    /* A kernel that is still owed may have written anywhere. */
    write_bytes(to, from, size, is_known(from, size) && !(is_read && is_in_debt()));
    return SUCCESS;
}

static int copy_rows(const void *data) {
    const struct copy *copy = data;
    /* The host may have freed such memory since the capture, and nothing says so. */
    if (is_replaying() && (owner_of(copy->to) == NO_DEVICE || owner_of(copy->from) == NO_DEVICE)) {
        return report_unsupported("a CUDA graph that copies to or from pageable memory");
    }
    for (size_t row = 0; row < copy->rows; row++) {
        const char *from = copy->from + row * copy->from_pitch;
        cudaMemcpy(copy->to + row * copy->to_pitch, from, copy->size);
    }
    return SUCCESS;
}

STAND_IN(cudaMemcpy2DAsync, char *to, size_t to_pitch, const char *from, size_t from_pitch,
         size_t width, size_t height, UNUSED int direction, void *stream) {
    struct copy copy = {to, from, width, height, to_pitch, from_pitch};
    return width ? run_on(stream, copy_rows, &copy, sizeof copy) : SUCCESS;
}

STAND_IN(cudaMemcpy2D, char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t width,
         size_t height) {
    return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, 0, NULL);
}

STAND_IN(cudaMemcpyAsync, void *to, const void *from, size_t size, int direction, void *stream) {
    return cudaMemcpy2DAsync(to, size, from, size, size, 1, direction, stream);
}

STAND_IN(cudaMemcpyPeer, void *to, UNUSED int to_device, const void *from, UNUSED int from_device,
         size_t size) {
    return cudaMemcpy(to, from, size);
}

STAND_IN(cudaMemcpyPeerAsync, void *to, UNUSED int to_device, const void *from,
         UNUSED int from_device, size_t size, void *stream) {
    if (is_captured(stream)) return report_unsupported("a capture of a copy between devices");
    return cudaMemcpy(to, from, size);
}

static int fill_bytes(const void *data) {
    const struct fill *fill = data;
    if (!torchrepro_can_reach(fill->to, fill->size)) return SUCCESS;
    memset(fill->to, fill->byte, fill->size);
    if (is_device_memory(fill->to)) set_known(fill->to, fill->size, true);
    return SUCCESS;
}

STAND_IN(cudaMemsetAsync, void *to, int byte, size_t size, void *stream) {
    struct fill fill = {to, byte, size};
    return size ? run_on(stream, fill_bytes, &fill, sizeof fill) : SUCCESS;
}

STAND_IN(cudaMemset, void *to, int byte, size_t size) {
    return cudaMemsetAsync(to, byte, size, NULL);
}

bool device_read(void *host, const void *device, size_t size, UNUSED void *stream) {
    if (!torchrepro_can_reach(device, size)) return false;
    if (size) memcpy(host, device, size);
    return is_known(device, size);
}

void device_write(void *device, const void *host, size_t size, bool known, UNUSED void *stream) {
    if (torchrepro_can_reach(device, size)) write_bytes(device, host, size, known);
}

void device_copy(void *to, const void *from, size_t size, UNUSED void *to_stream,
                 UNUSED void *from_stream) {
    cudaMemcpy(to, from, size);
}
