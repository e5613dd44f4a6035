/* What each vendor function becomes: a stand-in, one of these rules, or a recorded failure. */
#include <fnmatch.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "../shared/nccl.h"
#include "../shared/thunks.h"
#include "virtual.h"

struct rule {
    const char *pattern;
    call_handler *handler; /* NULL keeps the vendor's code, which needs no card */
    unsigned index;        /* of the argument that receives `value`; for kernels, a bit each */
    uint64_t value;        /* for kernels, the index of their stream, if they take one */
};

static int accept(UNUSED const struct call *call) { return SUCCESS; }

/* As CUPTI answers with no driver. With ours, CUDA 13's would recurse until the stack is full. */
static int refuse_to_profile(UNUSED const struct call *call) {
    enum { NOT_INITIALIZED = 15 };
    return NOT_INITIALIZED;
}

STAND_IN(cuptiGetResultString, UNUSED int result, const char **text) {
    *text = "CUPTI_ERROR_NOT_INITIALIZED";
    return SUCCESS;
}

static int give_int(const struct call *call) {
    const struct rule *rule = call->context;
    *(int *)argument(call, rule->index) = (int)rule->value;
    return SUCCESS;
}

static int give_size(const struct call *call) {
    const struct rule *rule = call->context;
    *(size_t *)argument(call, rule->index) = rule->value;
    return SUCCESS;
}

static int give_handle(const struct call *call) {
    static _Atomic uintptr_t last = 0x10000; /* aligned like a pointer */
    const struct rule *rule = call->context;
    *(uintptr_t *)argument(call, rule->index) = last += 0x100;
    return SUCCESS;
}

static int start_library(const struct call *call) {
    int status = status_of_starting(call->name);
    return status ? status : give_handle(call);
}

static int set_stream(const struct call *call) {
    set_library_stream(call->name, argument(call, 1));
    return SUCCESS;
}

void check_alignment(const char *library, const void *address) {
    enum { WIDEST_ACCESS = 16 };
    uintptr_t bits = (uintptr_t)address | WIDEST_ACCESS;
    if (is_device_memory(address)) {
        char detail[64];
        snprintf(detail, sizeof detail, "%s %d", library, (int)(bits & -bits));
        report("alignment", detail);
    }
}

static int kernel(const struct call *call) {
    const struct rule *rule = call->context;
    for (unsigned i = 0; rule->index >> i; i++) {
        if (rule->index >> i & 1) {
            check_alignment(has_vendor_prefix(call->name, "cudnn") ? "cuDNN" : "cuBLAS",
                            argument(call, i));
        }
    }
    return skip_library_kernel(call->name, rule->value ? argument(call, (unsigned)rule->value)
                                                       : library_stream(call->name));
}

/* Such a launch is from before CUDA had graphs. */
static int old_kernel(UNUSED const struct call *call) { return skip_kernel(NULL); }

/* cuBLAS can write a scalar result straight to the host. */
static int scalar_kernel(const struct call *call) {
    const struct rule *rule = call->context;
    void *stream = library_stream(call->name);
    if (!is_device_memory(argument(call, rule->index))) {
        if (is_captured(stream)) return report_unsupported(call->name);
        if (!guess()) report("readback", call->name);
    }
    return skip_library_kernel(call->name, stream);
}

/* The op fails here, and is answered from the CPU if it can be. Nothing says what the rest of its
 * host code would do to a capture. */
static int cut_short(const struct call *call) {
    return !is_any_capture_open() && guess() ? UNKNOWN_ERROR : report_unsupported(call->name);
}

/* torch prints this after a failed call, so it cannot fail in turn. */
static const char *error_in_words(void) { return "not available on a virtual GPU"; }
ALSO_STANDS_IN_FOR(cusparseGetErrorString, error_in_words);
ALSO_STANDS_IN_FOR(cusparseGetErrorName, error_in_words);

#define KEEP(pattern) {pattern, NULL, 0, 0}
#define ACCEPT(pattern) {pattern, accept, 0, 0}
#define INT(pattern, index, value) {pattern, give_int, index, value}
#define SIZE(pattern, index, value) {pattern, give_size, index, value}
#define HANDLE(pattern, index) {pattern, give_handle, index, 0}
#define START(pattern) {pattern, start_library, 0, 0}
#define SET_STREAM(pattern) {pattern, set_stream, 0, 0}
#define KERNEL(pattern) {pattern, kernel, 0, 0}
#define KERNEL_READING(pattern, a, b) {pattern, kernel, 1 << (a) | 1 << (b), 0}
#define CUT_SHORT(pattern) {pattern, cut_short, 0, 0}
#define SCALAR_KERNEL(pattern, index) {pattern, scalar_kernel, index, 0}

enum { WORKSPACE = 256 };

/* The first match wins. */
static const struct rule rules[] = {
    KEEP("cudaGetError*"), KEEP("__cudaRegister*"), KEEP("__cudaUnregister*"),
    KEEP("__cudaInitModule"), KEEP("cudaCreateChannelDesc"),
    INT("cudaDeviceCanAccessPeer", 0, false),
    ACCEPT("cudaStreamDestroy"), INT("cudaStreamGetPriority", 1, 0), ACCEPT("cudaGraphUpload"),
    ACCEPT("cudaFuncSet*"), INT("cudaOccupancyMaxActiveBlocks*", 0, 2),
    ACCEPT("cudaProfilerSt*"), ACCEPT("cudaMemcpyToSymbol*"),
    ACCEPT("cudaConfigureCall"), ACCEPT("cudaSetupArgument"), {"cudaLaunch", old_kernel, 0, 0},
    HANDLE("__cudaGetKernel", 0),

    HANDLE("cuCtxGetCurrent", 0), ACCEPT("cuCtxSetCurrent"), HANDLE("cuDevicePrimaryCtxRetain", 0),
    ACCEPT("cuInit"), ACCEPT("cuCtxSetLimit"), SIZE("cuCtxGetLimit", 0, 1 << 20),
    ACCEPT("cuMemSetAccess"),
    HANDLE("cuModuleLoad*", 0), HANDLE("cuModuleGetFunction", 0), ACCEPT("cuModuleUnload"),
    ACCEPT("cuFuncSet*"), INT("cuOccupancyMaxActiveBlocks*", 0, 2),
    HANDLE("cuLogsRegisterCallback", 2), ACCEPT("cuLogsUnregisterCallback"),

    {"cupti*", refuse_to_profile, 0, 0},

    ACCEPT("nvmlInit*"), HANDLE("nvmlDeviceGetHandleByPciBusId_v2", 1),
    INT("nvmlDeviceGetComputeRunningProcesses", 1, 0),

    KEEP("cublasGetProperty"), KEEP("cublasGetStatus*"), KEEP("cublasLtGet*Version"),
    START("cublasCreate_v2"), ACCEPT("cublasDestroy_v2"), SET_STREAM("cublasSetStream_v2"),
    ACCEPT("cublasSet*Mode*"), INT("cublasGet*Mode*", 1, 0), ACCEPT("cublasSetWorkspace_v2"),
    KERNEL_READING("cublas?gemm_v2", 7, 9), KERNEL_READING("cublasHgemm", 7, 9),
    KERNEL_READING("cublas*emmEx", 7, 10), KERNEL_READING("cublas?gemmStridedBatched", 7, 10),
    KERNEL_READING("cublasGemmStridedBatchedEx", 7, 11), KERNEL("cublas?gemmBatched"),
    KERNEL_READING("cublas?gemv_v2", 5, 7), KERNEL("cublas?ger*_v2"), KERNEL("cublas?axpy_v2"),
    KERNEL("cublas?scal_v2"), KERNEL("cublas?trsm*"),
    SCALAR_KERNEL("cublas?dot*_v2", 6), SCALAR_KERNEL("cublasDotEx", 8),
    HANDLE("cublasLt*Create", 0), ACCEPT("cublasLt*Destroy"), ACCEPT("cublasLt*SetAttribute"),
    INT("cublasLtMatmulAlgoGetHeuristic", 9, 1), {"cublasLtMatmul", kernel, 1 << 3 | 1 << 5, 15},

    KEEP("cudnnGet*Version"), KEEP("cudnnGetProperty"), KEEP("cudnnGetLastErrorString"),
    KEEP("cudnn*VersionCheck"),
    START("cudnnCreate"), HANDLE("cudnnCreate*Descriptor", 0), ACCEPT("cudnnDestroy*"),
    SET_STREAM("cudnnSetStream"), ACCEPT("cudnnSetActivationDescriptor"),
    ACCEPT("cudnnSetConvolution*"), ACCEPT("cudnnSetPooling*"), ACCEPT("cudnnSetCTCLoss*"),
    ACCEPT("cudnnSetSpatialTransformer*"), ACCEPT("cudnnSetRNNDataDescriptor"),
    ACCEPT("cudnnSetRNNMatrixMathType"), ACCEPT("cudnnRestoreDropoutDescriptor"),
    SIZE("cudnnDropoutGetStatesSize", 1, WORKSPACE),
    INT("cudnnGetConvolution*Algorithm", 7, 1),
    SIZE("cudnnGetConvolution*WorkspaceSize", 6, WORKSPACE),
    KERNEL_READING("cudnnConvolution*Forward", 3, 5), KERNEL("cudnnConvolutionBackwardBias"),
    KERNEL_READING("cudnnConvolutionBackward*", 3, 5), KERNEL("cudnnAddTensor"),
    SIZE("cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize", 8, WORKSPACE),
    SIZE("cudnnGetBatchNormalizationBackwardExWorkspaceSize", 10, WORKSPACE),
    SIZE("cudnnGetBatchNormalizationTrainingExReserveSpaceSize", 5, 0),
    KERNEL("cudnnBatchNormalization*"), KERNEL("cudnnSpatialTf*"), KERNEL("cudnnPooling*ward"),
    SIZE("cudnnGetRNNWorkspaceSize", 4, WORKSPACE),
    SIZE("cudnnGetRNNTrainingReserveSize", 4, WORKSPACE),
    SIZE("cudnnGetCTCLossWorkspaceSize", 8, WORKSPACE),
    SIZE("cudnnGetCTCLossWorkspaceSize_v8", 5, WORKSPACE), KERNEL("cudnnCTCLoss*"),
    KERNEL("cudnnRNNForward*"), KERNEL("cudnnRNNBackward*"),
    HANDLE("cudnnBackendCreateDescriptor", 1), ACCEPT("cudnnBackendDestroyDescriptor"),
    ACCEPT("cudnnBackendFinalize"), KERNEL("cudnnBackendExecute"),

    SET_STREAM("cufftSetStream"), ACCEPT("cufftSet*"), ACCEPT("cufftDestroy"),
    KERNEL("cufftXtExec"),

    CUT_SHORT("cublas*"), CUT_SHORT("cudnn*"), CUT_SHORT("cufft*"), CUT_SHORT("cusolver*"),
    CUT_SHORT("cusparse*"),
};

/* Code that was built for per-thread default streams calls the same functions by other names. */
static void *find_under_either_name(const char *name) {
    char plain[64];
    size_t length = strlen(name), ending = strlen("_ptsz");
    bool has_it = length > ending && strcmp(name + length - ending, "_ptsz") == 0;
    if (has_it) snprintf(plain, sizeof plain, "%.*s", (int)(length - ending), name);
    return find_stand_in(has_it ? plain : name);
}

void *function_for(const char *name) {
    void *stand_in = find_under_either_name(name);
    if (stand_in) return stand_in;
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        /* The plain comparison spares most of the slow ones. */
        if (strncmp(rule->pattern, name, 4) == 0 && fnmatch(rule->pattern, name, 0) == 0) {
            return rule->handler ? make_thunk(name, rule->handler, rule) : NULL;
        }
    }
    return unsupported_thunk(name);
}

void *replacement_for(const char *object, const char *name, void *address) {
    static const char *const libraries[] = {"cuda",  "__cuda",   "cublas",   "cudnn", "cufft",
                                            "curand", "cusolver", "cusparse", "cupti", "nvml"};
    if (has_vendor_prefix(name, "nccl")) return nccl_replacement(name);
    if (strcmp(name, "cudnnGetVersion") == 0) cudnn_version = address;
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (has_vendor_prefix(name, libraries[i])) return function_for(name);
    }
    bool is_our_driver = has_vendor_prefix(name, "cu") && strstr(object, "/libcuda.so");
    return is_our_driver ? function_for(name) : NULL;
}
