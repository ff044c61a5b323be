/* One copy, from its plan to its end. */
#pragma once
#include <adverb/copy.h>
#include <stdatomic.h>

#include "checkpoint/client/checkpoint.h"
#include "checkpoint/copy/plan.h"

struct copy {
	struct adv_store *store;
	struct adv_copy_options options;
	struct session local;
	struct side from, to;
	struct adv_checkpoint *restored, *saved; /* if it comes from a checkpoint, or goes to one */
	uint32_t rank; /* of `restored` */
	bool to_output; /* all goes to standard output, in the plan's order */
	/* If it makes a tree under a new name: what tells its source in the marker there. Else 0.
	 */
	uint64_t marker;
	struct plan plan;

	struct outcome outcome; /* has the failure that ends all */
	struct outcome alone; /* has the first of the files that failed alone */
	atomic_size_t next_item, failures;
	_Atomic uint64_t files_done, bytes_done, bytes_sent;
	_Atomic uint64_t paced_ns; /* when the limit on bandwidth allows more */
	atomic_bool has_warned;
};

static inline bool copy_has(const struct copy *copy, enum adv_copy_flags flag)
{
	return copy->options.flags & flag;
}

/* walk.c. Adds a file, a link or a whole tree of the source side. */
int copy_add_source(struct copy *copy, const char *from, const char *to);
/* Of a plan for a checkpoint, not yet sorted: -EXDEV if a link leads to data outside it. */
int copy_check_links(const struct copy *copy);

/* run.c. Carries out the plan, and then syncs the directory `parent`, unless that is NULL. */
int copy_run(struct copy *copy, const char *parent);
/* Its two last steps: all but directories; and their modes, times and syncs. */
int copy_move_files(struct copy *copy);
int copy_settle(struct copy *copy, const char *parent);
/* Takes the outcome of one file. Returns 0 if the rest can go on, as it does after most. */
int copy_bear(struct copy *copy, int error);
void copy_tell_file(const struct copy *copy, const char *from, const char *to);
/* Warns once if a reply's flags say that the destination keeps no modes or times. */
void copy_heed(struct copy *copy, uint16_t reply_flags);

/* transfer.c. Copies one file. Any thread. */
int copy_file(struct copy *copy, struct item *item);

/* strays.c. Finds what the directory `top` holds and the checkpoint lacks, deepest first. */
int copy_find_strays(struct copy *copy, bool of_all_ranks, const char *top, struct entries *strays);

/* swap.c. Carries out a sorted plan of a restore into `top`, wholly or not at all. */
int copy_swap_in(struct copy *copy, uint32_t rank, const char *top, const struct entries *strays);
