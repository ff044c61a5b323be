/* Ours or the cards, never both: the choice, and rdma-core's functions. */
#pragma once
#include <stdbool.h>

/* Decided at the first call, from ADVERB_DEVICES. */
bool cards_chosen(void);

/* Whether the file is libibverbs, also under the name that a Python wheel gives its copy. */
bool cards_is_library(const char *path);

/* rdma-core's function of that name, or NULL. `cache` starts as NULL. */
void *cards_function(const char *name, void *_Atomic *cache);
