/* Writes the stack of a thread that crashes, and then lets the crash take its course. */
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "frames.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
enum { MOST_FRAMES = 96, SECONDS_TO_WRITE = 5 };

static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
static struct sigaction earlier[COUNT_OF(fatal)];
static char log_path[4096], childs_log_path[4096];
static int python_signal;
static pid_t script;
static atomic_long crashed_thread;
static volatile sig_atomic_t crashed_by;

/* The threads of a parallel kernel crash together. The first to do so ends the process. */
static void wait_unless_first(void) {
    long own = syscall(SYS_gettid), first = 0;
    if (atomic_compare_exchange_strong(&crashed_thread, &first, own) || first == own) return;
    for (int i = 0; i < 2 * SECONDS_TO_WRITE; i++) sleep(1);
}

/* Also the way out when a wrecked stack makes the unwinder fault or wait: the first signal stands. */
static void die(int number) {
    if (number != SIGALRM) wait_unless_first();
    for (size_t i = 0; i < COUNT_OF(fatal); i++) sigaction(fatal[i], &earlier[i], NULL);
    raise(crashed_by);
}

static void write_stack(int log, uintptr_t interrupted) {
    void *frames[MOST_FRAMES];
    int depth = backtrace(frames, MOST_FRAMES), first = 0;
    while (first < depth && (uintptr_t)frames[first] != interrupted) first++;
    write_address(log, interrupted);
    /* A return address may lie just past the end of its function. */
    for (int i = first + 1; i < depth; i++) write_address(log, (uintptr_t)frames[i] - 1);
}

static void on_crash(int number, siginfo_t *info, void *context) {
    (void)info;
    wait_unless_first();
    crashed_by = number;
    struct sigaction way_out = {.sa_handler = die, .sa_flags = SA_NODEFER | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) sigaction(fatal[i], &way_out, NULL);
    /* Of the script's children, only the first to crash is noted. */
    const char *path = getpid() == script ? log_path : childs_log_path;
    int log = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (log >= 0) {
        sigaction(SIGALRM, &way_out, NULL);
        alarm(SECONDS_TO_WRITE);
        write_stack(log, (uintptr_t)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
        struct sigaction python;
        sigaction(python_signal, NULL, &python);
        if (python.sa_handler != SIG_DFL) raise(python_signal);
        alarm(0);
    }
    die(number);
}

/* `pid` is the script's. Python's faulthandler answers `stacks_signal` with its stacks. */
EXPORTED void torchrepro_watch_for_crashes(const char *path, pid_t pid, int stacks_signal) {
    static char own_stack[1 << 18]; /* for when the crash is a stack overflow */
    snprintf(log_path, sizeof log_path, "%s", path);
    snprintf(childs_log_path, sizeof childs_log_path, "%s-of-a-child", path);
    script = pid;
    python_signal = stacks_signal;
    void *frame;
    backtrace(&frame, 1); /* loads the unwinder now; a signal's handler could not */
    sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_crash,
                               .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) sigaction(fatal[i], &action, &earlier[i]);
}
