/* Redirects vendor functions in each library as it loads, in memory only.
 *
 * Preloading alone cannot reach the static copies of CUDA in torch's libraries, whose symbols
 * are local. So the first bytes of each such function become a jump to its replacement.
 */
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "elf_symbols.h"
#include "layer.h"
#include "thunks.h"

enum { PAGE = 4096, FUNCTION_ALIGNMENT = 16, MAX_OBJECTS = 4096 };

static bool is_code(const struct dl_phdr_info *object, uint64_t offset) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && offset >= segment->p_vaddr &&
            offset + JUMP_SIZE <= segment->p_vaddr + segment->p_memsz) {
            return true;
        }
    }
    return false;
}

/* A function shorter than the jump will do when only alignment padding follows it. */
static bool jump_fits(const unsigned char *code, uint64_t size) {
    if (size >= JUMP_SIZE) return true;
    static const unsigned char padding_starts[] = {0x90, 0x66, 0x0f, 0xcc};
    return size > 0 && (uintptr_t)code % FUNCTION_ALIGNMENT == 0 &&
           memchr(padding_starts, code[size], sizeof padding_starts);
}

static void patch_function(const char *name, uint64_t offset, uint64_t size, void *context) {
    const struct dl_phdr_info *object = context;
    if (name[0] != 'c' && name[0] != 'n' && !(name[0] == '_' && name[1] == '_')) return;
    unsigned char *code = (unsigned char *)(object->dlpi_addr + offset);
    void *replacement = replacement_for(object->dlpi_name, name, code);
    if (!replacement || replacement == code || !is_code(object, offset) || !jump_fits(code, size)) {
        return;
    }
    void *page = (void *)((uintptr_t)code / PAGE * PAGE);
    size_t length = (size_t)(code + JUMP_SIZE - (unsigned char *)page);
    if (mprotect(page, length, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
        report("crash", "this system forbids patching code in memory");
        return;
    }
    write_jump(code, replacement);
    mprotect(page, length, PROT_READ | PROT_EXEC);
}

static _Atomic size_t libraries_loaded;

/* The hook looks for new ops when this has changed. */
EXPORTED size_t torchrepro_libraries_loaded(void) { return libraries_loaded; }

static bool first_sight(const struct dl_phdr_info *object) {
    /* By name too: an unloaded object's address can be given to another. */
    static struct {
        Elf64_Addr address;
        const char *name;
    } seen[MAX_OBJECTS];
    static size_t count;
    for (size_t i = 0; i < count; i++) {
        if (seen[i].address == object->dlpi_addr && strcmp(seen[i].name, object->dlpi_name) == 0) {
            return false;
        }
    }
    if (count < MAX_OBJECTS) {
        seen[count].address = object->dlpi_addr;
        seen[count++].name = strcpy(allocate(strlen(object->dlpi_name) + 1), object->dlpi_name);
    }
    return true;
}

static int patch_object(struct dl_phdr_info *object, UNUSED size_t size, UNUSED void *context) {
    if (!first_sight(object)) return 0;
    libraries_loaded++;
    note_cuda_runtime(object->dlpi_name);
    visit_functions_of_file(object->dlpi_name, patch_function, object);
    return 0;
}

/* Every library's _init calls this profiling hook if it exists. By then all that one dlopen
 * brings is mapped and none of its constructors has run, and some of those already call CUDA. */
EXPORTED void __gmon_start__(void) { dl_iterate_phdr(patch_object, NULL); }
