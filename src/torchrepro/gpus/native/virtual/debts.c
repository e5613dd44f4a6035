/* What the op that a thread is running owes for its skipped kernels.
 *
 * Outside an op, nothing says what a kernel would have written. Inside one its schema does, so the
 * kernel becomes a debt, which the hook in Python pays by redoing the op on the CPU. If the kernel
 * was captured, the hook pays at each replay instead.
 */
#include <stdatomic.h>
#include <stdlib.h>

#include "virtual.h"

enum { OWED = 1, GUESSED = 2, CAPTURED = 4, PAYABLE = 8, MAX_DEPTH = 64 };

/* Ops call other ops. Level 0 is outside them all. */
static _Thread_local unsigned char levels[MAX_DEPTH];
static _Thread_local int depth;
static _Thread_local bool in_host_code;
static _Thread_local struct graph *captured_into;
static atomic_bool has_computed, may_hold_computed_values;

/* False when the enclosing op is in debt already: its scratch is garbage, and it is redone whole. */
EXPORTED bool torchrepro_enter_op(void) {
    if (levels[depth] & (OWED | CAPTURED) || depth + 1 == MAX_DEPTH) return false;
    levels[++depth] = 0;
    in_host_code = false;
    return true;
}

EXPORTED void torchrepro_start_host_code(bool payable) {
    levels[depth] = payable ? PAYABLE : 0;
    in_host_code = true;
}

/* Returns OWED, GUESSED and CAPTURED. */
EXPORTED int torchrepro_end_host_code(void) {
    int debt = levels[depth] & (OWED | GUESSED | CAPTURED);
    levels[depth] = 0;
    in_host_code = false;
    return debt;
}

/* True if the op leaves a debt that an enclosing op takes over. */
EXPORTED bool torchrepro_leave_op(int unpaid) {
    in_host_code = --depth > 0;
    if (!unpaid || !(levels[depth] & PAYABLE)) return false;
    levels[depth] |= (unsigned char)unpaid;
    return true;
}

EXPORTED struct graph *torchrepro_captured_into(void) { return captured_into; }

bool has_the_hook(void) { return getenv("TORCHREPRO_COMPUTE"); }

/* Another process may have computed what this one reads. */
void note_shared_values(void) { may_hold_computed_values = has_the_hook(); }

EXPORTED void torchrepro_note_computed(void) {
    if (!atomic_exchange(&has_computed, true)) report("computed", "kernels");
}

EXPORTED void torchrepro_note_read(void) {
    if (has_computed || may_hold_computed_values) report("read", "values");
}

bool owe_kernel(struct graph *graph) {
    if (!depth) return false;
    bool is_another = levels[depth] & CAPTURED && graph && graph != captured_into;
    if (is_another) report_unsupported("an op that is captured into two graphs");
    if (graph) captured_into = graph;
    levels[depth] |= graph ? CAPTURED : OWED;
    return true;
}

bool is_in_op(void) { return depth; }

bool is_in_debt(void) { return levels[depth] & OWED; }

bool guess(void) {
    if (!(levels[depth] & PAYABLE)) return false;
    levels[depth] |= OWED | GUESSED;
    return true;
}

/* The thread that runs the CPU's kernels stays inside an op, with no host code, for good. */
const char *our_part_in_a_crash(void) {
    if (depth && !in_host_code) return "while an op was redone on the CPU";
    return levels[depth] & GUESSED ? "in host code that went on from a made-up answer" : NULL;
}
