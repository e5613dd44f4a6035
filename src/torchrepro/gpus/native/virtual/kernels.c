/* What becomes of a kernel that is launched: a debt of its op, or unknown memory. */
#include <string.h>

#include "capture.h"

static const char *of_a_fuser(const char *symbol) {
    bool is_one = strncmp(symbol, "_ZN5torch3jit10tensorexpr", 25) == 0 ||
                  strncmp(symbol, "_ZN5torch3jit5fuser", 19) == 0 ||
                  strncmp(symbol, "_ZN7nvfuser", 11) == 0;
    return is_one ? "TorchScript" : NULL;
}

static int forget_device(const void *device) {
    torchrepro_forget_device(*(const int *)device);
    return SUCCESS;
}

int skip_kernel(void *stream) {
    struct graph *graph;
    int status = note_work(stream, &graph), device = current_device();
    if (status != SUCCESS || owe_kernel(graph)) return status;
    if (graph) add_step(graph, forget_device, &device, sizeof device);
    else torchrepro_forget_device(device);
    return SUCCESS;
}

/* Only code that was compiled at run time is launched through the driver. */
int skip_compiled_kernel(void *stream) {
    bool could_compute = has_the_hook() && !is_in_op();
    if (could_compute && outermost_caller(of_a_fuser)) report("fused", "TorchScript");
    return skip_kernel(stream);
}

/* dim3 takes two registers, so the stream is the eighth word of the arguments. */
STAND_IN(cudaLaunchKernel, UNUSED void *function, UNUSED uint64_t grid_xy, UNUSED unsigned grid_z,
         UNUSED uint64_t block_xy, UNUSED unsigned block_z, UNUSED void *parameters,
         UNUSED size_t shared_memory, void *stream) {
    return fail(skip_kernel(stream));
}
ALSO_STANDS_IN_FOR(__cudaLaunchKernel, cudaLaunchKernel);
ALSO_STANDS_IN_FOR(cudaLaunchCooperativeKernel, cudaLaunchKernel);

STAND_IN(cudaLaunchKernelExC, const struct launch_config *config) {
    return fail(skip_kernel(config->stream));
}

/* A launch in angle brackets passes its stream through these two. */
static _Thread_local void *pushed_stream;

STAND_IN(__cudaPushCallConfiguration, UNUSED uint64_t grid_xy, UNUSED unsigned grid_z,
         UNUSED uint64_t block_xy, UNUSED unsigned block_z, UNUSED size_t shared_memory,
         void *stream) {
    pushed_stream = stream;
    return SUCCESS;
}

STAND_IN(__cudaPopCallConfiguration, UNUSED void *grid, UNUSED void *block,
         UNUSED size_t *shared_memory, void **stream) {
    *stream = pushed_stream;
    return SUCCESS;
}
