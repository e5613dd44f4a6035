/* Machine code made at run time, so that one C function can answer for many names. */
#pragma once

#include <stdint.h>

enum { JUMP_SIZE = 13 };

struct call {
    const char *name;
    const void *context;
    const uintptr_t *registers, *stack;
};

typedef int call_handler(const struct call *call);

void write_jump(unsigned char *code, void *target);

/* A function of any signature that hands its calls to `handler`. */
void *make_thunk(const char *name, call_handler *handler, const void *context);

/* A function that reports having no stand-in, and fails. */
void *unsupported_thunk(const char *name);

/* The nth integer or pointer argument, from 0. Floating-point ones are not counted. */
void *argument(const struct call *call, unsigned index);
