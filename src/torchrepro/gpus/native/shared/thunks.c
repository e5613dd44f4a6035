#include "thunks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "layer.h"

enum { REGISTER_ARGUMENTS = 6, LOAD_SIZE = 10, THUNK_SIZE = 32, BATCH_SIZE = 1 << 16 };

struct binding {
    call_handler *handler;
    const void *context;
    char name[];
};

__attribute__((used)) int dispatch_thunk(const struct binding *binding, const uintptr_t *registers,
                                         const uintptr_t *stack) {
    return binding->handler(&(struct call){binding->name, binding->context, registers, stack});
}

/* Entered with the binding in r10: lays the argument registers out as an array. */
void enter_thunk(void);
__asm__(".text\n.globl enter_thunk\n.hidden enter_thunk\n.type enter_thunk, @function\n"
        "enter_thunk:\n.cfi_startproc\n"
        "sub $56, %rsp\n.cfi_adjust_cfa_offset 56\n"
        "mov %rdi, (%rsp)\nmov %rsi, 8(%rsp)\nmov %rdx, 16(%rsp)\n"
        "mov %rcx, 24(%rsp)\nmov %r8, 32(%rsp)\nmov %r9, 40(%rsp)\n"
        "mov %r10, %rdi\nmov %rsp, %rsi\nlea 64(%rsp), %rdx\n"
        "call dispatch_thunk\n"
        "add $56, %rsp\n.cfi_adjust_cfa_offset -56\nret\n.cfi_endproc\n");

void *argument(const struct call *call, unsigned index) {
    return (void *)(index < REGISTER_ARGUMENTS ? call->registers[index]
                                               : call->stack[index - REGISTER_ARGUMENTS]);
}

void write_jump(unsigned char *code, void *target) {
    unsigned char jump[JUMP_SIZE] = {0x49, 0xbb, [LOAD_SIZE] = 0x41, 0xff, 0xe3};
    memcpy(jump + 2, &target, sizeof target); /* movabs $target, %r11; jmp *%r11 */
    memcpy(code, jump, sizeof jump);
}

static unsigned char *take_code_space(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static unsigned char *next, *end;
    pthread_mutex_lock(&lock);
    if (next == end) {
        next = mmap(NULL, BATCH_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (next == MAP_FAILED) {
            report("crash", "this system forbids making code in memory");
            abort();
        }
        end = next + BATCH_SIZE;
    }
    unsigned char *code = next;
    next += THUNK_SIZE;
    pthread_mutex_unlock(&lock);
    return code;
}

void *make_thunk(const char *name, call_handler *handler, const void *context) {
    struct binding *binding = allocate(sizeof *binding + strlen(name) + 1);
    binding->handler = handler;
    binding->context = context;
    strcpy(binding->name, name);

    unsigned char *code = take_code_space();
    code[0] = 0x49, code[1] = 0xba; /* movabs $binding, %r10 */
    memcpy(code + 2, &binding, sizeof binding);
    write_jump(code + LOAD_SIZE, (void *)enter_thunk);
    return code;
}

static int refuse(const struct call *call) { return report_unsupported(call->name); }

void *unsupported_thunk(const char *name) { return make_thunk(name, refuse, NULL); }
