/* Device memory has three parts, as CUDA's has: addresses, the bytes behind them, and mappings. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "virtual.h"

#define GRANULE ((size_t)2 << 20) /* a real card's page */

/* addresses.c: in whole granules. */
size_t in_granules(size_t size);
void *take_addresses(int owner, size_t size); /* NULL when none are left */
size_t give_addresses_back(void *address);    /* their count, or 0 if none start there */

/* backing.c */
struct extent { /* where bytes lie, in terms that hold in any process */
    pid_t maker;
    int file;
    ino_t inode;
    off_t offset;
    size_t size;
};

struct shared_notes {
    atomic_int openers;
    atomic_int doubter; /* the process that left some of the bytes unknown; -1 for several */
};

struct backing {
    struct extent extent;
    int file; /* this process's descriptor */
    int owner;
    bool is_opened; /* another process made it */
    atomic_int references;
    struct shared_notes *_Atomic notes; /* once it is shared */
};

size_t memory_in_use(int owner);
int make_backing(int owner, size_t size, struct backing **made);
int open_backing(const struct extent *extent, struct backing **opened);
bool share_backing(struct backing *backing);
void release_backing(struct backing *backing);

/* mappings.c */
enum mapping_kind { ALLOCATED, OPENED, MAPPED_BY_HAND };
int map_backing(void *address, struct backing *backing, enum mapping_kind kind);
bool unmap_backings(void *address, size_t size, enum mapping_kind kind);
struct backing *backing_at(const void *address);
bool share_mapped(struct backing *backing);

/* memory.c: both at addresses of their own. */
int place_backing(struct backing *backing, enum mapping_kind kind, void **address);
bool remove_backing(void *address, enum mapping_kind kind);
