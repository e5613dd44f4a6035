/* Gives the ELF reader a real library, cut short and with bytes changed. Prints what it found. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/elf_symbols.h"

static void count(const char *name, uint64_t offset, uint64_t size, void *found) {
    (void)offset, (void)size;
    *(size_t *)found += strlen(name) > 0;
}

/* An exact copy on the heap, so that the sanitizer sees any read past the end. */
static size_t visit_copy(const char *bytes, size_t size, size_t changed) {
    char *copy = malloc(size ? size : 1);
    memcpy(copy, bytes, size);
    if (changed < size) copy[changed] = (char)rand();
    size_t found = 0;
    visit_functions(copy, size, count, &found);
    free(copy);
    return found;
}

int main(int argc, char **argv) {
    static char bytes[1 << 20];
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) return 1;
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    for (size_t cut = 0; cut < size; cut++) visit_copy(bytes, cut, size);
    for (size_t round = 0; round < 4 * size; round++) visit_copy(bytes, size, round % size);
    printf("%zu\n", visit_copy(bytes, size, size));
    return 0;
}
