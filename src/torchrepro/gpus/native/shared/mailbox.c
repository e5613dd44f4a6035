#include "mailbox.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "layer.h"

enum { PATH_SIZE = 4352, POLL_MICROSECONDS = 200, LONG_WAIT_SECONDS = 2 };

void make_group_name(char name[GROUP_NAME_SIZE]) {
    static atomic_uint made;
    snprintf(name, GROUP_NAME_SIZE, "%d-%ld-%u", getpid(), (long)time(NULL), made++);
}

static void message_path(char *path, const struct mailbox *box, int from, int to,
                         unsigned long number, const char *suffix) {
    const char *stem = events_path()[0] ? events_path() : "/tmp/torchrepro";
    snprintf(path, PATH_SIZE, "%s.%s.%d.%d.%lu%s", stem, box->group, from, to, number, suffix);
}

bool post(struct mailbox *box, int to, const void *bytes, size_t size, bool known) {
    char draft[PATH_SIZE], path[PATH_SIZE];
    message_path(draft, box, box->rank, to, box->sent[to], ".draft");
    message_path(path, box, box->rank, to, box->sent[to]++, "");
    FILE *file = fopen(draft, "wbe");
    if (!file) return false;
    bool written = fputc(known, file) != EOF && fwrite(bytes, 1, size, file) == size;
    return fclose(file) == 0 && written && rename(draft, path) == 0;
}

/* NCCL would let the host go on, so a verdict on a hang must know of a wait that never ended. */
static FILE *await_message(const char *path) {
    char message[24];
    snprintf(message, sizeof message, "%016" PRIx64, hash_of(path));
    time_t start = time(NULL);
    bool is_long = false;
    FILE *file;
    while (!(file = fopen(path, "rbe"))) {
        if (!is_long && time(NULL) - start >= LONG_WAIT_SECONDS) {
            is_long = true;
            report("waiting", message);
        }
        usleep(POLL_MICROSECONDS);
    }
    if (is_long) report("received", message);
    return file;
}

bool take(struct mailbox *box, int from, void *bytes, size_t size, bool *known) {
    char path[PATH_SIZE];
    message_path(path, box, from, box->rank, box->received[from]++, "");
    FILE *file = await_message(path);
    *known = fgetc(file) == true;
    bool whole = fread(bytes, 1, size, file) == size && fgetc(file) == EOF;
    fclose(file);
    unlink(path);
    return whole;
}
