#include <link.h>
#include <string.h>
#include <sys/uio.h>

#include "frames.h"

typedef struct {
    uintptr_t address, base;
    const char *library;
} Place;

static int find_its_library(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    Place *place = data;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && place->address - start < segment->p_memsz) {
            place->base = library->dlpi_addr;
            place->library = library->dlpi_name;
            return 1;
        }
    }
    return 0;
}

void write_address(int log, uintptr_t address) {
    Place place = {address, address, ""};
    dl_iterate_phdr(find_its_library, &place);
    char digits[17] = {[16] = ' '};
    uintptr_t offset = address - place.base;
    for (int i = 15; i >= 0; i--, offset >>= 4) digits[i] = "0123456789abcdef"[offset & 15];
    struct iovec line[] = {
        {digits, sizeof digits}, {(void *)place.library, strlen(place.library)}, {"\n", 1}};
    (void)!writev(log, line, 3);
}
