/* cuDNN's choice of a convolution algorithm, by its old interface and by its graph interface.
 * There is always exactly one, and it needs no workspace. */
#include <stdio.h>

#include "virtual.h"

struct performance {
    int algorithm, status;
    float time;
    size_t memory;
    int deterministic, math_type, reserved[3];
};

static int offer_algorithm(int *count, struct performance *results) {
    *count = 1;
    *results = (struct performance){.algorithm = 1, .time = 1, .deterministic = true};
    return SUCCESS;
}

STAND_IN(cudnnGetConvolutionForwardAlgorithm_v7, UNUSED void *handle, UNUSED void *input,
         UNUSED void *filter, UNUSED void *convolution, UNUSED void *output, UNUSED int wanted,
         int *count, struct performance *results) {
    return offer_algorithm(count, results);
}
ALSO_STANDS_IN_FOR(cudnnGetConvolutionBackwardDataAlgorithm_v7,
                   cudnnGetConvolutionForwardAlgorithm_v7);
ALSO_STANDS_IN_FOR(cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                   cudnnGetConvolutionForwardAlgorithm_v7);

STAND_IN(cudnnFindConvolutionForwardAlgorithmEx, UNUSED void *handle, UNUSED void *input,
         UNUSED void *input_data, UNUSED void *filter, UNUSED void *filter_data,
         UNUSED void *convolution, UNUSED void *output, UNUSED void *output_data,
         UNUSED int wanted, int *count, struct performance *results) {
    if (is_any_capture_open()) return report_unsupported("cuDNN's benchmark during a capture");
    skip_kernel(library_stream("cudnnFind"));
    return offer_algorithm(count, results);
}
ALSO_STANDS_IN_FOR(cudnnFindConvolutionBackwardDataAlgorithmEx,
                   cudnnFindConvolutionForwardAlgorithmEx);
ALSO_STANDS_IN_FOR(cudnnFindConvolutionBackwardFilterAlgorithmEx,
                   cudnnFindConvolutionForwardAlgorithmEx);

/* From cudnnBackendAttributeName_t. */
enum attribute {
    HEURISTIC_RESULTS = 202,
    CONFIG_ENGINE = 300,
    CONFIG_KNOB_CHOICES = 302,
    CONFIG_WORKSPACE_SIZE = 303,
    CONFIG_SHARED_MEMORY = 304,
    PLAN_ENGINE_CONFIG = 401,
    PLAN_WORKSPACE_SIZE = 402,
    GRAPH_ENGINE_COUNT = 802,
    PACK_DATA_POINTERS = 1001,
    ENGINE_INDEX = 1301,
    ENGINE_KNOBS = 1302,
    ENGINE_NUMERICAL_NOTES = 1303,
    ENGINE_BEHAVIOUR_NOTES = 1305,
};

STAND_IN(cudnnBackendSetAttribute, UNUSED void *descriptor, enum attribute attribute,
         UNUSED int type, int64_t count, void *const *values) {
    for (int64_t i = 0; attribute == PACK_DATA_POINTERS && i < count; i++) {
        check_alignment("cuDNN", values[i]);
    }
    return SUCCESS;
}

STAND_IN(cudnnBackendGetAttribute, UNUSED void *descriptor, enum attribute attribute,
         UNUSED int type, int64_t wanted, int64_t *count, int64_t *values) {
    int64_t found = 1;
    switch (attribute) {
    case HEURISTIC_RESULTS:
    case CONFIG_ENGINE:
    case PLAN_ENGINE_CONFIG: break; /* the caller supplies the descriptors, which hold nothing */
    case CONFIG_KNOB_CHOICES:
    case ENGINE_KNOBS:
    case ENGINE_NUMERICAL_NOTES:
    case ENGINE_BEHAVIOUR_NOTES: found = 0; break;
    case CONFIG_SHARED_MEMORY:
        if (wanted > 0) *(int32_t *)values = 0;
        break;
    case CONFIG_WORKSPACE_SIZE:
    case PLAN_WORKSPACE_SIZE:
    case ENGINE_INDEX:
    case GRAPH_ENGINE_COUNT:
        if (wanted > 0) *values = attribute == GRAPH_ENGINE_COUNT;
        break;
    default: {
        char detail[64];
        snprintf(detail, sizeof detail, "cuDNN graph attribute %d", (int)attribute);
        return report_unsupported(detail);
    }
    }
    if (count) *count = found;
    return SUCCESS;
}
