/* Which bytes lie behind which device addresses, since when, and who else can see them. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory.h"

struct mapping {
    char *start, *end;
    struct backing *backing;
    enum mapping_kind kind;
    uint64_t made_at;
    struct mapping *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *mappings;
static _Atomic uint64_t changes, last_unmapped_at;
static atomic_bool has_shared;

static bool overlaps(const struct mapping *mapping, uintptr_t start, uintptr_t end) {
    return (uintptr_t)mapping->start < end && start < (uintptr_t)mapping->end;
}

static struct mapping *mapping_at(const void *address) {
    struct mapping *each = mappings;
    while (each && !overlaps(each, (uintptr_t)address, (uintptr_t)address + 1)) each = each->next;
    return each;
}

int map_backing(void *address, struct backing *backing, enum mapping_kind kind) {
    size_t size = backing->extent.size;
    int how = MAP_NORESERVE | (backing->file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    void *mapped =
        mmap(address, size, PROT_READ | PROT_WRITE, how, backing->file, backing->extent.offset);
    if (mapped != address) {
        if (mapped != MAP_FAILED) munmap(mapped, size);
        return report_unsupported("device memory that the host would not map");
    }
    backing->references++;
    /* The doubter may be this process, which has forgotten since it last had the memory open. */
    if (backing->is_opened) set_known(address, size, !backing->notes->doubter);
    struct mapping *added = allocate(sizeof *added);
    pthread_mutex_lock(&lock);
    *added = (struct mapping){address, (char *)address + size, backing, kind, ++changes, mappings};
    mappings = added;
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

/* Those that start within `size` bytes. False if there is none. */
bool unmap_backings(void *address, size_t size, enum mapping_kind kind) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (struct mapping **link = &mappings; *link;) {
        struct mapping *each = *link;
        if (each->kind != kind || (uintptr_t)each->start - (uintptr_t)address >= size) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        munmap(each->start, each->backing->extent.size);
        release_backing(each->backing);
        free(each);
        last_unmapped_at = ++changes;
        found = true;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

struct backing *backing_at(const void *address) {
    pthread_mutex_lock(&lock);
    const struct mapping *mapping = mapping_at(address);
    struct backing *backing = mapping ? mapping->backing : NULL;
    pthread_mutex_unlock(&lock);
    return backing;
}

uint64_t mapping_clock(void) { return changes; }

/* An allocation that has since taken the same addresses would not have done so on a card. */
bool is_mapped_as_at(uint64_t time, const void *address, size_t size) {
    if (last_unmapped_at <= time || owner_of(address) == NO_DEVICE) return true;
    const char *next = address, *end = next + size;
    pthread_mutex_lock(&lock);
    for (const struct mapping *each; next < end && (each = mapping_at(next)); next = each->end) {
        if (each->made_at > time && each->kind != MAPPED_BY_HAND) break;
    }
    pthread_mutex_unlock(&lock);
    return next >= end;
}

static void doubt(struct shared_notes *notes) {
    int earlier = 0;
    if (!atomic_compare_exchange_strong(&notes->doubter, &earlier, getpid())) {
        if (earlier != getpid()) notes->doubter = -1;
    }
}

bool share_mapped(struct backing *backing) {
    if (!share_backing(backing)) return false;
    has_shared = true;
    note_shared_values();
    pthread_mutex_lock(&lock);
    for (const struct mapping *each = mappings; each; each = each->next) {
        if (each->backing == backing && !is_known_here(each->start, backing->extent.size)) {
            doubt(backing->notes);
        }
    }
    pthread_mutex_unlock(&lock);
    return true;
}

/* Sharers do not learn which bytes are unknown, so they take all of the extent to be, for good. */
void tell_sharers_of_unknown(int device, uintptr_t start, uintptr_t end) {
    if (!has_shared) return;
    pthread_mutex_lock(&lock);
    for (const struct mapping *each = mappings; each; each = each->next) {
        if (each->backing->notes && owner_of(each->start) == device && overlaps(each, start, end)) {
            doubt(each->backing->notes);
        }
    }
    pthread_mutex_unlock(&lock);
}

bool is_doubted_by_a_sharer(uintptr_t start, uintptr_t end) {
    if (!has_shared) return false;
    bool is_doubted = false;
    pthread_mutex_lock(&lock);
    for (const struct mapping *each = mappings; each && !is_doubted; each = each->next) {
        int doubter = each->backing->notes ? each->backing->notes->doubter : 0;
        is_doubted = doubter && doubter != getpid() && overlaps(each, start, end);
    }
    pthread_mutex_unlock(&lock);
    return is_doubted;
}
