/* Captures of streams into CUDA graphs. */
#pragma once

#include "virtual.h"

enum { MOST_STREAMS = 128 }; /* in one capture */

/* A point in a capture: how much of each of its streams' work comes before it. */
struct point {
    uint64_t capture; /* 0 for none */
    uint32_t work[MOST_STREAMS];
};

/* captures.c */
int point_of(void *stream, struct point *point);
int wait_for_point(void *stream, const struct point *point);
bool is_capture_open(uint64_t capture);
void spoil_capture(uint64_t capture);
bool spoil_capture_of(void *stream); /* false if it is not being captured */
int note_work(void *stream, struct graph **graph); /* the graph is NULL if it is not */

/* graphs.c */
struct graph *new_graph(uint64_t number);
void release_graph(struct graph *graph);
void add_step(struct graph *graph, work *run, const void *data, size_t size);
void note_node(struct graph *graph);
