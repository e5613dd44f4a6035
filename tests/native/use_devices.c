/* Threads that each drive a virtual device, and share a communicator, as torch's would. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "virtual/virtual.h"

enum { THREADS = 4, ROUNDS = 100, FLOAT32 = 7, COUNT = 100 };

#define CALL(name, types, ...) assert(((int(*) types)function_for(#name))(__VA_ARGS__) == SUCCESS)

static void *communicators[THREADS];

/* Keys put the even ranks, and the odd ones, in reverse order; each pair's rank 0 then deals. */
static void split_and_scatter(int rank) {
    void *pair, *none;
    int pair_rank;
    CALL(ncclCommSplit, (void *, int, int, void **), communicators[rank], rank % 2, -rank, &pair);
    CALL(ncclCommSplit, (void *, int, int, void **), communicators[rank], -1, 0, &none);
    CALL(ncclCommUserRank, (void *, int *), pair, &pair_rank);
    assert(pair_rank == (rank < 2) && !none);
    float pieces[] = {(float)(10 * rank), (float)(10 * rank + 1)}, piece;
    CALL(ncclScatter, (const void *, void *, size_t, int, int, void *, void *), pieces, &piece, 1,
         FLOAT32, 0, pair, NULL);
    assert(piece == 10 * (2 + rank % 2) + pair_rank);
}

/* Each thread's capture forks to a second stream, and ignores what the other threads do. */
static void capture_and_replay(int rank, float *memory) {
    enum { NON_BLOCKING = 1, RELAXED = 2 };
    void *streams[2], *event, *graph, *executable;
    float *pinned;
    CALL(cudaHostAlloc, (float **, size_t), &pinned, sizeof *pinned);
    CALL(cudaEventCreate, (void **), &event);
    for (int i = 0; i < 2; i++) {
        CALL(cudaStreamCreateWithFlags, (void **, unsigned), &streams[i], NON_BLOCKING);
    }
    CALL(cudaStreamBeginCapture, (void *, int), streams[0], RELAXED);
    for (int i = 0; i < 2; i++) {
        CALL(cudaMemcpyAsync, (void *, const void *, size_t, int, void *), i ? pinned : memory,
             i ? memory : pinned, sizeof *pinned, 0, streams[i]);
        if (i == 0) {
            CALL(ncclAllReduce, (const void *, void *, size_t, int, int, void *, void *), memory,
                 memory, 1, FLOAT32, 0, communicators[rank], streams[0]);
        }
        CALL(cudaEventRecord, (void *, void *), event, streams[i]);
        CALL(cudaStreamWaitEvent, (void *, void *, unsigned), streams[1 - i], event, 0);
    }
    CALL(cudaStreamEndCapture, (void *, void **), streams[0], &graph);
    CALL(cudaGraphInstantiate, (void **, void *), &executable, graph);
    CALL(cudaGraphDestroy, (void *), graph);
    *pinned = 1;
    for (int i = 0; i < 2; i++) CALL(cudaGraphLaunch, (void *, void *), executable, NULL);
    assert(*pinned == THREADS * THREADS);
    CALL(cudaFreeHost, (void *), pinned);
    CALL(cudaGraphExecDestroy, (void *), executable);
    CALL(cudaEventDestroy, (void *), event);
}

static void map_by_hand(int device) {
    const size_t size = 2 << 20;
    const int properties[] = {1, 0, 1, device};
    char *start;
    void *handles[2];
    CALL(cuMemAddressReserve, (char **, size_t), &start, 4 * size);
    for (size_t i = 0; i < 2; i++) {
        CALL(cuMemCreate, (void **, size_t, const int *), &handles[i], size, properties);
        CALL(cuMemMap, (void *, size_t, size_t, void *), start + i * size, size, 0, handles[i]);
    }
    CALL(cuMemRelease, (void *), handles[0]); /* its mapping keeps it */
    CALL(cudaMemset, (void *, int, size_t), start + size - 8, 1, 16);
    CALL(cuMemUnmap, (void *, size_t), start, 2 * size);
    CALL(cuMemRelease, (void *), handles[1]);
    CALL(cuMemAddressFree, (void *, size_t), start, 4 * size);
}

/* The child's writes show in the parent, and so does a kernel that it skips. */
static void share_with_a_child(void) {
    char *memory, *opened;
    struct ipc_handle handle;
    int status;
    CALL(cudaMalloc, (char **, size_t), &memory, 8);
    CALL(cudaIpcGetMemHandle, (struct ipc_handle *, void *), &handle, memory);
    if (fork() == 0) {
        CALL(cudaIpcOpenMemHandle, (char **, struct ipc_handle), &opened, handle);
        strcpy(opened, "shared");
        skip_kernel(NULL);
        CALL(cudaIpcCloseMemHandle, (void *), opened);
        CALL(cudaIpcOpenMemHandle, (char **, struct ipc_handle), &opened, handle);
        assert(!is_known(opened, 8));
        _exit(0);
    }
    assert(wait(&status) > 0 && status == 0);
    assert(strcmp(memory, "shared") == 0 && is_known_here(memory, 8) && !is_known(memory, 8));
    CALL(cudaFree, (void *), memory);
}

static void *drive(void *argument) {
    int rank = (int)(intptr_t)argument;
    CALL(cudaSetDevice, (int), rank % 2); /* two threads to a device, so that they contend */
    split_and_scatter(rank);
    for (int round = 0; round < ROUNDS; round++) {
        float values[COUNT] = {(float)rank};
        void *memory, *event;
        CALL(cudaMalloc, (void **, size_t), &memory, sizeof values);
        CALL(cudaEventCreate, (void **), &event);
        CALL(cudaMemcpy, (void *, const void *, size_t), memory, values, sizeof values);
        CALL(ncclAllReduce, (const void *, void *, size_t, int, int, void *, void *), memory,
             memory, COUNT, FLOAT32, 0, communicators[rank], NULL);
        skip_kernel(NULL);
        CALL(cudaMemcpy, (void *, const void *, size_t), values, memory, sizeof values);
        assert(values[0] == 0 + 1 + 2 + 3);
        capture_and_replay(rank, memory);
        map_by_hand(rank % 2);
        CALL(cudaFree, (void *), memory);
    }
    return NULL;
}

int main(void) {
    static const int versions[] = {900, 1000, 1010, 1100, 1200, 1300};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        char properties[1032];
        cuda_version = versions[i];
        CALL(cudaGetDeviceProperties, (char *, int), properties, 1);
    }
    share_with_a_child();
    CALL(ncclCommInitAll, (void **, int), communicators, THREADS);
    pthread_t threads[THREADS];
    for (intptr_t rank = 0; rank < THREADS; rank++) {
        pthread_create(&threads[rank], NULL, drive, (void *)rank);
    }
    for (int rank = 0; rank < THREADS; rank++) pthread_join(threads[rank], NULL);
    puts("done");
    return 0;
}
