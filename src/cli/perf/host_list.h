/* The hosts that --hosts names. */
#pragma once
#include <stdint.h>

struct host_list {
	char **names; /* each once, in the order of the list */
	uint32_t count;
};

/* `text` is names, ranges as in node[01-64], a file of those, or "slurm". Exits if it is wrong. */
void host_list_read(const char *text, struct host_list *list);
/* The index of that name, or `count`. */
uint32_t host_list_find(const struct host_list *list, const char *name);
void host_list_free(struct host_list *list);
