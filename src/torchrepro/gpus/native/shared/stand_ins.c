/* Looking up stand-ins by name. The linker gathers them into one section. */
#include <string.h>

#include "layer.h"

extern const struct stand_in __start_stand_ins[], __stop_stand_ins[];

void *find_stand_in(const char *name) {
    for (const struct stand_in *entry = __start_stand_ins; entry < __stop_stand_ins; entry++) {
        if (strcmp(entry->name, name) == 0) return entry->function;
    }
    return NULL;
}

/* True for cudaMalloc with "cuda"; false for cuda_helper and for fragments like cudaX.part.0. */
bool has_vendor_prefix(const char *name, const char *prefix) {
    if (name[0] != prefix[0]) return false;
    size_t length = strlen(prefix);
    return strncmp(name, prefix, length) == 0 && name[length] >= 'A' && name[length] <= 'Z' &&
           !strchr(name, '.');
}
