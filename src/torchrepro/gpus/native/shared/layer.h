/* What the virtual and split libraries have in common. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { MAX_DEVICES = 8 };

/* CUDA, cuBLAS, cuDNN, NCCL and NVML all say 0 for success, and take 999 as a failure. */
enum { SUCCESS = 0, UNKNOWN_ERROR = 999 };

/* A stand-in is a C function that takes the place of the vendor's function of the same name. */
struct stand_in {
    const char *name;
    void *function;
};

#define ALSO_STANDS_IN_FOR(vendor_name, function)                                                  \
    static const struct stand_in entry_##vendor_name                                               \
        __attribute__((used, retain, section("stand_ins"))) = {#vendor_name, (void *)function}

#define STAND_IN(name, ...)                                                                        \
    static int name(__VA_ARGS__);                                                                  \
    ALSO_STANDS_IN_FOR(name, name);                                                                \
    static int name(__VA_ARGS__)

/* Defines a name for torch to link against. The patcher gives it a body like any other. */
#define PLACEHOLDER(name)                                                                          \
    __asm__(".text\n.p2align 4\n.globl " #name "\n.type " #name ", @function\n" #name ":\n"        \
            ".fill 16, 1, 0xcc\n.size " #name ", 16\n")

/* stand_ins.c */
void *find_stand_in(const char *name);
bool has_vendor_prefix(const char *name, const char *prefix);

/* Each mode: where calls to a function of a loaded object should go, or NULL to leave it be. */
void *replacement_for(const char *object, const char *name, void *address);

/* Each mode: device memory, for the collectives. "Known" bytes owe nothing to a skipped kernel. */
bool device_read(void *host, const void *device, size_t size, void *stream);
void device_write(void *device, const void *host, size_t size, bool known, void *stream);
void device_copy(void *to, const void *from, size_t size, void *to_stream, void *from_stream);

/* Each mode: work on a stream is done at once, unless a capture takes a copy of its data. */
typedef int work(const void *data);
bool is_captured(void *stream);
int run_on(void *stream, work *run, const void *data, size_t size);

/* Each mode: how a crash in this thread, outside our own code, is still our doing. Or NULL. */
const char *our_part_in_a_crash(void);

/* events.c */
void report(const char *kind, const char *detail);
int report_unsupported(const char *detail);
const char *events_path(void);
void *allocate(size_t size);
uint64_t hash_of(const char *text);

/* devices.c */
extern int cuda_version; /* of the loaded runtime: 1010 is 10.1 */
bool note_cuda_runtime(const char *object);
int pointer_device_field(void);
int installed_device_count(void);
int device_count(void); /* the visible ones; this starts CUDA */
int current_device(void);
int select_device(int device);
int check_device(int device);
void mark_device_used(int device);
bool device_was_used(int device);
