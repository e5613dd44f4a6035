/* CUDA graphs: the work that a capture held back, to be done at each launch.
 *
 * Steps run in the order in which they were captured, which is one that a card may choose. Kernels
 * are no steps: the hook in Python adds one for the op that owes them.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "capture.h"

struct step {
    work *run;
    uint64_t number, mapped_at;
    struct step *earlier, *later;
    _Alignas(16) char data[];
};

struct graph {
    uint64_t number;
    int references;
    atomic_size_t nodes; /* as a card would count them */
    struct step *first, *last;
    struct graph *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct graph *graphs;
static _Atomic uint64_t steps_so_far;
static _Thread_local const struct step *running;
static void (*_Atomic replay_in_python)(uint64_t key);

struct graph *new_graph(uint64_t number) {
    struct graph *graph = allocate(sizeof *graph);
    pthread_mutex_lock(&lock);
    *graph = (struct graph){.number = number, .references = 1, .next = graphs};
    graphs = graph;
    pthread_mutex_unlock(&lock);
    return graph;
}

/* A handle is looked for, and not followed, so that a stale one does no harm. */
static struct graph **link_to(const struct graph *graph) {
    struct graph **link = &graphs;
    while (*link && *link != graph) link = &(*link)->next;
    return link;
}

static bool hold_graph(struct graph *graph) {
    pthread_mutex_lock(&lock);
    bool exists = *link_to(graph);
    if (exists) graph->references++;
    pthread_mutex_unlock(&lock);
    return exists;
}

void release_graph(struct graph *graph) {
    pthread_mutex_lock(&lock);
    struct graph **link = link_to(graph);
    if (*link && --graph->references == 0) {
        *link = graph->next;
        for (struct step *step = graph->first, *later; step; step = later) {
            later = step->later;
            free(step);
        }
        free(graph);
    }
    pthread_mutex_unlock(&lock);
}

void note_node(struct graph *graph) { graph->nodes++; }

/* Ahead of the steps that were added after the count stood at `since`. */
static void insert_step(struct graph *graph, uint64_t since, work *run, const void *data,
                        size_t size) {
    struct step *step = allocate(sizeof *step + size);
    step->run = run;
    step->mapped_at = mapping_clock();
    memcpy(step->data, data, size);
    pthread_mutex_lock(&lock);
    step->number = ++steps_so_far;
    if (*link_to(graph)) {
        step->earlier = graph->last;
        while (step->earlier && step->earlier->number > since) {
            step->earlier = step->earlier->earlier;
        }
        struct step **from_earlier = step->earlier ? &step->earlier->later : &graph->first;
        step->later = *from_earlier;
        *(step->later ? &step->later->earlier : &graph->last) = *from_earlier = step;
    } else {
        free(step);
    }
    pthread_mutex_unlock(&lock);
}

void add_step(struct graph *graph, work *run, const void *data, size_t size) {
    insert_step(graph, UINT64_MAX, run, data, size);
}

int run_on(void *stream, work *run, const void *data, size_t size) {
    struct graph *graph;
    int status = note_work(stream, &graph);
    if (graph) add_step(graph, run, data, size);
    return status || graph ? fail(status) : run(data);
}

bool is_replaying(void) { return running; }

/* A card faults here, or reads whatever has taken the memory's place. */
EXPORTED bool torchrepro_can_reach(const void *address, size_t size) {
    if (!running || is_mapped_as_at(running->mapped_at, address, size)) return true;
    report("freed", "a CUDA graph's replay uses memory that has been freed since its capture");
    torchrepro_forget_device(current_device());
    return false;
}

/* The hook's side. It names its steps by keys, and forgets those of graphs that are gone. */

EXPORTED void torchrepro_set_replayer(void replay(uint64_t key)) { replay_in_python = replay; }

EXPORTED uint64_t torchrepro_steps_so_far(void) { return steps_so_far; }

static int run_hooks_step(const void *key) {
    replay_in_python(*(const uint64_t *)key);
    return SUCCESS;
}

EXPORTED void torchrepro_add_step(struct graph *graph, uint64_t since, uint64_t key) {
    insert_step(graph, since, run_hooks_step, &key, sizeof key);
}

/* Unlike its address, this is never used again. 0 if the graph is gone. */
EXPORTED uint64_t torchrepro_graph_number(const struct graph *graph) {
    pthread_mutex_lock(&lock);
    uint64_t number = *link_to(graph) ? graph->number : 0;
    pthread_mutex_unlock(&lock);
    return number;
}

/* A captured graph never changes, so its executable form is the graph itself. */
STAND_IN(cudaGraphInstantiate, struct graph **executable, struct graph *graph) {
    *executable = graph;
    return hold_graph(graph) ? SUCCESS : fail(INVALID_VALUE);
}
ALSO_STANDS_IN_FOR(cudaGraphInstantiateWithFlags, cudaGraphInstantiate);

STAND_IN(cudaGraphDestroy, struct graph *graph) {
    if (!torchrepro_graph_number(graph)) return fail(INVALID_VALUE);
    release_graph(graph);
    return SUCCESS;
}

STAND_IN(cudaGraphExecDestroy, struct graph *graph) {
    return is_refused_by_a_capture() ? fail(NOT_WHILE_CAPTURING) : cudaGraphDestroy(graph);
}

STAND_IN(cudaGraphGetNodes, struct graph *graph, void *nodes, size_t *count) {
    if (nodes) return report_unsupported("the nodes of a graph");
    if (!hold_graph(graph)) return fail(INVALID_VALUE);
    *count = graph->nodes;
    release_graph(graph);
    return SUCCESS;
}

STAND_IN(cudaGraphLaunch, struct graph *graph, void *stream) {
    if (spoil_capture_of(stream)) return fail(NOT_WHILE_CAPTURING);
    if (!hold_graph(graph)) return fail(INVALID_VALUE);
    int status = SUCCESS;
    for (running = graph->first; running && status == SUCCESS; running = running->later) {
        status = running->run(running->data);
    }
    running = NULL;
    release_graph(graph);
    return status;
}
