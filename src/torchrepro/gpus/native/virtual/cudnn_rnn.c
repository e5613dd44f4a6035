/* Where cuDNN keeps an RNN's weights: all matrices, layer by layer, and then all biases.
 * torch points its parameters at these places, so the layout must be the real one. */
#include <stdlib.h>

#include "virtual.h"

enum cell { RELU, TANH, LSTM, GRU };

struct rnn {
    enum cell cell;
    int type, directions, layers;
    size_t input, hidden, projection; /* projection is 0 when there is none */
};

static int gates(const struct rnn *rnn) { return rnn->cell == LSTM ? 4 : rnn->cell == GRU ? 3 : 1; }

/* Within a layer, matrices are numbered: input gates, recurrent gates, the projection. */
static int matrices_per_layer(const struct rnn *rnn) { return 2 * gates(rnn) + !!rnn->projection; }

static size_t rows(const struct rnn *rnn, int matrix) {
    return matrix == 2 * gates(rnn) ? rnn->projection : rnn->hidden;
}

/* `layer` counts each direction as a layer of its own, as cuDNN does. */
static size_t columns(const struct rnn *rnn, int layer, int matrix) {
    size_t output = rnn->projection ? rnn->projection : rnn->hidden;
    if (matrix == 2 * gates(rnn)) return rnn->hidden;
    if (matrix >= gates(rnn)) return output;
    return layer < rnn->directions ? rnn->input : output * (size_t)rnn->directions;
}

static size_t matrix_offset(const struct rnn *rnn, int layer, int matrix) {
    size_t offset = 0;
    int each = matrices_per_layer(rnn);
    for (int i = 0; i < layer * each + matrix; i++) {
        offset += rows(rnn, i % each) * columns(rnn, i / each, i % each);
    }
    return offset * cudnn_element_size(rnn->type);
}

static size_t bias_offset(const struct rnn *rnn, int layer, int bias) {
    size_t earlier = (size_t)(layer * 2 * gates(rnn) + bias);
    return matrix_offset(rnn, rnn->layers * rnn->directions, 0) +
           earlier * rnn->hidden * cudnn_element_size(rnn->type);
}

static void describe(struct tensor *shape, int type, size_t row_count, size_t column_count) {
    int height = (int)row_count, width = (int)column_count;
    *shape = (struct tensor){type, 0, 3, {1, height, width}, {height * width, width, 1}};
}

STAND_IN(cudnnCreateRNNDescriptor, struct rnn **rnn) {
    *rnn = allocate(sizeof **rnn);
    return SUCCESS;
}

STAND_IN(cudnnDestroyRNNDescriptor, struct rnn *rnn) {
    free(rnn);
    return SUCCESS;
}

STAND_IN(cudnnSetRNNDescriptor_v8, struct rnn *rnn, UNUSED int algorithm, enum cell cell,
         UNUSED int bias_mode, int bidirectional, UNUSED int input_mode, int type,
         UNUSED int precision, UNUSED int math_type, int input, int hidden, int projection,
         int layers) {
    *rnn = (struct rnn){cell, type, bidirectional + 1, layers, (size_t)input, (size_t)hidden,
                        projection == hidden ? 0 : (size_t)projection};
    return SUCCESS;
}

/* It seeds the states with a kernel. An RNN without dropout has none. */
STAND_IN(cudnnSetDropoutDescriptor, UNUSED void *descriptor, UNUSED void *handle, void *states) {
    return states ? skip_library_kernel("cudnnSet", library_stream("cudnnSet")) : SUCCESS;
}

STAND_IN(cudnnGetRNNWeightSpaceSize, UNUSED void *handle, const struct rnn *rnn, size_t *size) {
    *size = bias_offset(rnn, rnn->layers * rnn->directions, 0);
    return SUCCESS;
}

STAND_IN(cudnnGetRNNWeightParams, UNUSED void *handle, const struct rnn *rnn, int layer,
         UNUSED size_t size, char *weights, int index, struct tensor *matrix_shape, void **matrix,
         struct tensor *bias_shape, void **bias) {
    bool has_bias = index < 2 * gates(rnn);
    if (matrix_shape) {
        describe(matrix_shape, rnn->type, rows(rnn, index), columns(rnn, layer, index));
    }
    if (matrix) *matrix = weights + matrix_offset(rnn, layer, index);
    if (bias_shape) describe(bias_shape, rnn->type, has_bias ? rnn->hidden : 0, 1);
    if (bias) *bias = has_bias ? weights + bias_offset(rnn, layer, index) : NULL;
    return SUCCESS;
}

STAND_IN(cudnnGetRNNTempSpaceSizes, UNUSED void *handle, UNUSED void *rnn, UNUSED int mode,
         UNUSED void *input, size_t *workspace, size_t *reserve) {
    if (workspace) *workspace = 256;
    if (reserve) *reserve = 256;
    return SUCCESS;
}

/* Before cuDNN 8 the input's size and type come with each call, not with the descriptor. */

static struct rnn for_input(const struct rnn *rnn, const struct tensor *input) {
    struct rnn complete = *rnn;
    complete.type = input->type;
    complete.input = (size_t)input->sizes[1];
    return complete;
}

size_t (*_Atomic cudnn_version)(void);

/* Before 7.1 a matrix or a bias is described as one column, and torch 0.3 asserts that. */
static void reshape_for_version(struct tensor *shape) {
    if (!shape || !cudnn_version || cudnn_version() >= 7100) return;
    int elements = shape->sizes[1] * shape->sizes[2];
    *shape = (struct tensor){shape->type, 0, 3, {elements, 1, 1}, {1, 1, 1}};
}

STAND_IN(cudnnSetRNNDescriptor_v6, UNUSED void *handle, struct rnn *rnn, int hidden, int layers,
         UNUSED void *dropout, UNUSED int input_mode, int bidirectional, enum cell cell) {
    *rnn = (struct rnn){cell, 0, bidirectional + 1, layers, 0, (size_t)hidden, 0};
    return SUCCESS;
}
ALSO_STANDS_IN_FOR(cudnnSetRNNDescriptor, cudnnSetRNNDescriptor_v6);

STAND_IN(cudnnSetRNNProjectionLayers, UNUSED void *handle, struct rnn *rnn, int projection) {
    rnn->projection = (size_t)projection == rnn->hidden ? 0 : (size_t)projection;
    return SUCCESS;
}

STAND_IN(cudnnGetRNNParamsSize, void *handle, const struct rnn *rnn, const struct tensor *input,
         size_t *size) {
    struct rnn complete = for_input(rnn, input);
    return cudnnGetRNNWeightSpaceSize(handle, &complete, size);
}

STAND_IN(cudnnGetRNNLinLayerMatrixParams, void *handle, const struct rnn *rnn, int layer,
         const struct tensor *input, UNUSED void *weights_shape, char *weights, int index,
         struct tensor *shape, void **matrix) {
    struct rnn complete = for_input(rnn, input);
    cudnnGetRNNWeightParams(handle, &complete, layer, 0, weights, index, shape, matrix, NULL, NULL);
    reshape_for_version(shape);
    return SUCCESS;
}

STAND_IN(cudnnGetRNNLinLayerBiasParams, void *handle, const struct rnn *rnn, int layer,
         const struct tensor *input, UNUSED void *weights_shape, char *weights, int index,
         struct tensor *shape, void **bias) {
    struct rnn complete = for_input(rnn, input);
    cudnnGetRNNWeightParams(handle, &complete, layer, 0, weights, index, NULL, NULL, shape, bias);
    reshape_for_version(shape);
    return SUCCESS;
}
