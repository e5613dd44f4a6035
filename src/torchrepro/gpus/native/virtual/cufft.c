/* Just enough of cuFFT for torch's own checks to run. Only an op that can be redone gets it. */
#include "virtual.h"

STAND_IN(cufftCreate, int *plan) {
    if (!is_in_op()) return report_unsupported("cufftCreate");
    *plan = 1;
    return SUCCESS;
}

STAND_IN(cufftXtMakePlanMany, UNUSED int plan, UNUSED int rank, UNUSED void *sizes,
         UNUSED void *input_sizes, UNUSED long input_stride, UNUSED long input_distance,
         UNUSED int input_type, UNUSED void *output_sizes, UNUSED long output_stride,
         UNUSED long output_distance, UNUSED int output_type, UNUSED long batch,
         size_t *workspace) {
    *workspace = 0;
    return status_of_starting("cufftXtMakePlanMany");
}
