/* Virtual GPUs: device memory is host memory, copies are real, and no CUDA kernel runs. */
#pragma once

#include "../shared/layer.h"

/* Pinned host memory has an address range of its own, after the devices'. */
enum { PINNED = MAX_DEVICES, NO_DEVICE = -1 };

/* The runtime and the driver share these numbers, from CUDA 10.1 on. */
enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_WHILE_CAPTURING = 900,
    CAPTURE_SPOILT,
    CAPTURE_MERGE,
    CAPTURE_UNMATCHED,
    CAPTURE_UNJOINED,
    CAPTURE_ISOLATION,
    CAPTURE_IMPLICIT,
    CAPTURED_EVENT,
    CAPTURE_WRONG_THREAD,
};

struct graph;

struct ipc_handle {
    char bytes[64];
};

/* How the runtime's and the driver's descriptions of a launch both begin. */
struct launch_config {
    unsigned grid[3], block[3], shared_memory[2];
    void *stream;
};

/* addresses.c */
size_t memory_size_of(int owner);
int owner_of(const void *address); /* a device, PINNED or NO_DEVICE */
bool is_device_memory(const void *address);

/* mappings.c */
uint64_t mapping_clock(void);
bool is_mapped_as_at(uint64_t time, const void *address, size_t size);
void tell_sharers_of_unknown(int device, uintptr_t start, uintptr_t end);
bool is_doubted_by_a_sharer(uintptr_t start, uintptr_t end);

/* debts.c: each is false outside an op. */
bool owe_kernel(struct graph *captured_into);
bool is_in_op(void);
bool is_in_debt(void);
bool guess(void); /* host code gets a made-up answer; false if its op cannot be redone */
bool has_the_hook(void);
void note_shared_values(void);
EXPORTED void torchrepro_note_read(void);

/* known.c: which device bytes are what a real card would hold. */
bool is_known(const void *address, size_t size);
bool is_known_here(const void *address, size_t size); /* whatever other processes did to them */
void set_known(const void *address, size_t size, bool known);
EXPORTED void torchrepro_forget_device(int device);

/* kernels.c: each gives the status of the launch. */
int skip_kernel(void *stream);
int skip_compiled_kernel(void *stream);

/* libraries.c: a library is given by the name of any of its functions. */
void set_library_stream(const char *name, void *stream);
void *library_stream(const char *name);
int skip_library_kernel(const char *name, void *stream);
int status_of_starting(const char *name);

/* streams.c */
int fail(int status); /* returns it, and makes it the thread's last error unless it is SUCCESS */
bool is_legacy_stream(void *stream);
bool is_blocking_stream(void *stream);

/* captures.c */
bool is_any_capture_open(void);
bool is_refused_by_a_capture(void); /* of a call that CUDA deems unsafe; it spoils the capture */

/* graphs.c */
bool is_replaying(void);
EXPORTED bool torchrepro_can_reach(const void *address, size_t size); /* always, outside a replay */

/* times.c */
int64_t tick_the_clock(void);
float milliseconds_between(int64_t start, int64_t stop, void *caller);

/* callers.c: a labeller says what a symbol stands for, or NULL. Its answers are remembered. */
typedef const char *labeller(const char *symbol);
const char *outermost_caller(labeller *label_of);
bool called_from_module(const char *module);
bool called_through_module(const char *module); /* at any depth */
void scripts_place(char *place, size_t size);   /* its innermost, as file.py:12; or nothing */

/* shapes.c */
void report_readback(const char *detail);

/* rules.c */
void *function_for(const char *name);
void check_alignment(const char *library, const void *address);

/* properties.c */
int compute_capability(void); /* 70 is 7.0 */

/* cudnn_rnn.c */
extern size_t (*_Atomic cudnn_version)(void); /* the loaded cuDNN's own cudnnGetVersion */

/* cudnn_tensors.c */
enum { MAX_DIMENSIONS = 8 };
struct tensor {
    int type, format, rank;
    int sizes[MAX_DIMENSIONS], strides[MAX_DIMENSIONS];
};
size_t cudnn_element_size(int type);
