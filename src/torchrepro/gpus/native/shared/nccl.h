#pragma once

/* What an NCCL function becomes in either mode, or NULL to leave it be. */
void *nccl_replacement(const char *name);
