/* The layout of the view, as tables. */
#pragma once
#include "device/view/tree.h"

/* How many of an entry its directory holds, and what they are called. */
enum tree_repeat {
	TREE_ONCE,
	TREE_ONCE_ON_ROCE,
	/* These three name every device, or below a device only that one. */
	TREE_EACH_DEVICE,
	TREE_EACH_VERBS_NODE,
	TREE_EACH_INTERFACE,
	TREE_EACH_PORT,
	TREE_EACH_GID,
};

struct tree_entry {
	const char *name; /* empty if `repeat` gives it, and NULL at the end of a directory */
	enum tree_kind kind;
	enum tree_repeat repeat;
	const struct tree_entry *children;
	/* Gives a file's line, without the newline. Returns 0 or an errno. */
	int (*show)(const struct tree_node *file, char *text);
	const char *constant; /* in its place */
	int which; /* for `show` */
};

/* It stands for "/". Only what view_covers() accepts is ever looked up. */
extern const struct tree_entry tree_root;
