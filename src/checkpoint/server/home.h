/* The served directory, which one server has at a time, and the place of its checkpoints. */
#pragma once
#include <adverb/server.h>

#include "checkpoint/store/catalog.h"

struct home {
	int root, states, lock;
	char memory_path[96]; /* "" if checkpoints are on disk */
	bool has_catalog;
	struct catalog catalog;
};

/* Its four descriptors must be -1. Close it whatever the outcome. */
int home_open(struct home *home, const struct adv_server_options *options);
void home_close(struct home *home);

/* Clears the unfinished checkpoints and copies that nobody has touched for a day. */
void home_sweep(struct home *home);
