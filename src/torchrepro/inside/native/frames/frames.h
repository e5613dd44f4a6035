/* Notes where native code was, as lines of a log. The supervisor gives the addresses their names. */
#pragma once
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* Appends "OFFSET LIBRARY", the offset in hexadecimal. A signal's handler may call it. */
void write_address(int log, uintptr_t address);
