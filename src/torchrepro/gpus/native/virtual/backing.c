/* The bytes behind device addresses: extents of one sparse file in memory.
 *
 * Another process can map such a file at any time. Private memory would have to be moved first,
 * and torch shares tensors from one thread while others write to their neighbours.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/falloc.h>
#include <linux/memfd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memory.h"

enum { HEADER = 4096 }; /* before each extent, for its shared_notes */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct extent latest; /* offsets are never used twice, since a sharer may hold old ones */
static size_t in_use[PINNED + 1];

static ino_t inode_of(int file) {
    struct stat status;
    return fstat(file, &status) == 0 ? status.st_ino : 0;
}

/* A forked child has its parent's file, and a script may have closed ours. */
static bool is_our_own(const struct extent *extent) {
    return extent->maker == getpid() && inode_of(extent->file) == extent->inode;
}

static bool take_extent(size_t size, struct extent *taken) {
    if (!is_our_own(&latest)) {
        int file = (int)syscall(SYS_memfd_create, "virtual GPU", MFD_CLOEXEC);
        if (file < 0) return false;
        latest = (struct extent){getpid(), file, inode_of(file), 0, 0};
    }
    latest.offset += (off_t)latest.size + HEADER;
    latest.size = size;
    *taken = latest;
    return ftruncate(latest.file, latest.offset + (off_t)size) == 0;
}

size_t memory_in_use(int owner) {
    pthread_mutex_lock(&lock);
    size_t size = in_use[owner];
    pthread_mutex_unlock(&lock);
    return size;
}

static struct backing *new_backing(struct extent extent, int file, int owner) {
    struct backing *backing = allocate(sizeof *backing);
    *backing = (struct backing){.extent = extent, .file = file, .owner = owner, .references = 1};
    return backing;
}

/* Pinned memory has no file: like other host memory, it is copied by a fork. */
int make_backing(int owner, size_t size, struct backing **made) {
    if (size > memory_size_of(owner)) return OUT_OF_MEMORY;
    struct extent extent = {.maker = getpid(), .file = -1, .size = in_granules(size)};
    int status = SUCCESS;
    pthread_mutex_lock(&lock);
    if (in_use[owner] + extent.size > memory_size_of(owner)) {
        status = OUT_OF_MEMORY;
    } else if (owner != PINNED && !take_extent(extent.size, &extent)) {
        status = report_unsupported("device memory that the host would not give");
    } else {
        in_use[owner] += extent.size;
        *made = new_backing(extent, extent.file, owner);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

/* One that has not been waited for is still listed, but has no memory. */
static bool has_ended(pid_t process) {
    char path[64], pages = '0';
    snprintf(path, sizeof path, "/proc/%d/statm", process);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return errno == ENOENT;
    bool is_empty = read(file, &pages, 1) < 1 || pages == '0';
    close(file);
    return is_empty;
}

int open_backing(const struct extent *extent, struct backing **opened) {
    if (extent->maker == getpid()) return INVALID_CONTEXT;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", extent->maker, extent->file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0 && has_ended(extent->maker)) return INVALID_HANDLE;
    if (file < 0 || inode_of(file) != extent->inode) {
        if (file >= 0) close(file);
        return report_unsupported("memory of a process that this one may not look into");
    }
    *opened = new_backing(*extent, file, current_device());
    (*opened)->is_opened = true;
    return SUCCESS;
}

bool share_backing(struct backing *backing) {
    pthread_mutex_lock(&lock);
    if (!backing->notes) {
        void *header = mmap(NULL, HEADER, PROT_READ | PROT_WRITE, MAP_SHARED, backing->file,
                            backing->extent.offset - HEADER);
        if (header != MAP_FAILED) backing->notes = header;
        if (header != MAP_FAILED) backing->notes->openers += backing->is_opened;
    }
    pthread_mutex_unlock(&lock);
    return backing->notes;
}

void release_backing(struct backing *backing) {
    if (--backing->references) return;
    const struct extent *extent = &backing->extent;
    struct shared_notes *notes = backing->notes;
    if (backing->is_opened) {
        if (notes) notes->openers--;
        close(backing->file);
    } else {
        pthread_mutex_lock(&lock);
        in_use[backing->owner] -= extent->size;
        pthread_mutex_unlock(&lock);
    }
    /* A sharer that still has it mapped keeps its values, as on a card. */
    if (backing->owner != PINNED && is_our_own(extent) && !(notes && notes->openers)) {
        fallocate(extent->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, extent->offset,
                  (off_t)extent->size);
    }
    if (notes) munmap(notes, HEADER);
    free(backing);
}
