/* cuDNN's tensor and filter descriptors. One struct serves both. */
#include <stdlib.h>
#include <string.h>

#include "virtual.h"

size_t cudnn_element_size(int type) {
    enum { FLOAT, DOUBLE, HALF, BFLOAT16 = 9 };
    return type == DOUBLE ? 8 : type == HALF || type == BFLOAT16 ? 2 : 4;
}

STAND_IN(cudnnCreateTensorDescriptor, struct tensor **tensor) {
    *tensor = allocate(sizeof **tensor);
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cudnnCreateFilterDescriptor, cudnnCreateTensorDescriptor);

STAND_IN(cudnnDestroyTensorDescriptor, struct tensor *tensor) {
    free(tensor);
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cudnnDestroyFilterDescriptor, cudnnDestroyTensorDescriptor);

STAND_IN(cudnnSetTensorNdDescriptor, struct tensor *tensor, int type, int rank, const int *sizes,
         const int *strides) {
    if (rank < 0 || rank > MAX_DIMENSIONS) return report_unsupported("a cuDNN tensor of this rank");
    *tensor = (struct tensor){.type = type, .rank = rank};
    memcpy(tensor->sizes, sizes, (size_t)rank * sizeof *sizes);
    if (strides) memcpy(tensor->strides, strides, (size_t)rank * sizeof *strides);
    return SUCCESS;
}

STAND_IN(cudnnSetFilterNdDescriptor, struct tensor *filter, int type, int format, int rank,
         const int *sizes) {
    int status = cudnnSetTensorNdDescriptor(filter, type, rank, sizes, NULL);
    filter->format = format;
    return status;
}

STAND_IN(cudnnGetTensorNdDescriptor, const struct tensor *tensor, int wanted, int *type, int *rank,
         int *sizes, int *strides) {
    *type = tensor->type;
    *rank = tensor->rank;
    for (int i = 0; i < wanted && i < tensor->rank; i++) {
        sizes[i] = tensor->sizes[i];
        if (strides) strides[i] = tensor->strides[i];
    }
    return SUCCESS;
}

STAND_IN(cudnnGetFilterNdDescriptor, const struct tensor *filter, int wanted, int *type,
         int *format, int *rank, int *sizes) {
    *format = filter->format;
    return cudnnGetTensorNdDescriptor(filter, wanted, type, rank, sizes, NULL);
}
