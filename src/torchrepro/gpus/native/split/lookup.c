/* How calls find the split mode's functions, and how those find the real ones. */
#include <dlfcn.h>
#include <string.h>

#include "../shared/nccl.h"
#include "../shared/thunks.h"
#include "split.h"

struct known_function {
    void *address;
    struct known_function *next;
    char name[];
};

static struct known_function *_Atomic runtime_functions;

static void *find_original(const char *name) {
    for (struct known_function *each = runtime_functions; each; each = each->next) {
        if (strcmp(each->name, name) == 0) return each->address;
    }
    return NULL;
}

void *original(const char *name) {
    void *address = find_original(name);
    return address ? address : unsupported_thunk(name);
}

void *replacement_for(const char *object, const char *name, void *address) {
    if (has_vendor_prefix(name, "nccl")) return nccl_replacement(name);
    if (!has_vendor_prefix(name, "cuda") || strstr(object, "libsplit.so")) return NULL;
    if (!note_cuda_runtime(object)) return find_stand_in(name); /* a static copy of the runtime */
    if (!find_original(name)) {
        struct known_function *added = allocate(sizeof *added + strlen(name) + 1);
        added->address = address;
        added->next = runtime_functions;
        strcpy(added->name, name);
        runtime_functions = added;
    }
    return NULL;
}

static int (*real_context_state)(int, unsigned *, int *);

static int context_state(int device, unsigned *flags, int *active) {
    int status = real_context_state(0, flags, active);
    *active = *active && (device == 0 || device_was_used(device));
    return status;
}

/* torch's Python side counts cards through NVML, and asks the runtime only if NVML fails. */
static int refuse_nvml(void) { return UNKNOWN_ERROR; }

/* torch finds these two by name at run time. */
EXPORTED void *dlsym(void *restrict library, const char *restrict name) {
    static void *(*_Atomic real_dlsym)(void *, const char *);
    if (!real_dlsym) real_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    if (strcmp(name, "nvmlInit") == 0) return (void *)refuse_nvml;
    if (strcmp(name, "cuDevicePrimaryCtxGetState") == 0) {
        void *found = real_dlsym(library, name);
        if (!found) return NULL;
        real_context_state = found;
        return (void *)context_state;
    }
    /* RTLD_NEXT is resolved from the return address, which must stay the caller's. */
    __attribute__((musttail)) return real_dlsym(library, name);
}
