/* Tells which functions a call enters, with a breakpoint at the start of each that fires once.
 *
 * Only this process's copy of the code is changed, and never the library's file.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "frames.h"

enum { BREAKPOINT = 0xCC, PAGE = 4096 };

static const uintptr_t *starts; /* sorted */
static size_t count;
static unsigned char *first_bytes;
static struct sigaction earlier;
static int log_file;

static volatile unsigned char *code_at(size_t index) { return (unsigned char *)starts[index]; }

static int compare(const void *one, const void *other) {
    uintptr_t left = *(const uintptr_t *)one, right = *(const uintptr_t *)other;
    return (left > right) - (left < right);
}

static void on_breakpoint(int number, siginfo_t *info, void *context) {
    (void)info;
    greg_t *next = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    uintptr_t address = (uintptr_t)*next - 1;
    const uintptr_t *found = bsearch(&address, starts, count, sizeof *starts, compare);
    if (!found) {
        sigaction(number, &earlier, NULL);
        raise(number);
        return;
    }
    size_t index = (size_t)(found - starts);
    *code_at(index) = first_bytes[index];
    write_address(log_file, address);
    *next -= 1;
}

/* The caller keeps `addresses`. False where the system lets no code be written to. */
EXPORTED bool torchrepro_prepare_breakpoints(const uintptr_t *addresses, size_t length, int log) {
    if (!(first_bytes = malloc(length + 1))) return false;
    starts = addresses;
    uintptr_t page = 0;
    for (size_t i = 0; i < length; i++) {
        if (starts[i] / PAGE != page) {
            page = starts[i] / PAGE;
            if (mprotect((void *)(page * PAGE), PAGE, PROT_READ | PROT_WRITE | PROT_EXEC))
                return false;
        }
        first_bytes[i] = *code_at(i);
    }
    count = length;
    log_file = log;
    struct sigaction action = {.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO | SA_NODEFER};
    return sigaction(SIGTRAP, &action, &earlier) == 0;
}

EXPORTED void torchrepro_set_breakpoints(bool are_set) {
    for (size_t i = 0; i < count; i++) *code_at(i) = are_set ? BREAKPOINT : first_bytes[i];
}
