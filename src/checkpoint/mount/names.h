/* What a mount does with names. Each takes the mount's `names`. A node returned has a lookup
 * counted. */
#pragma once
#include "checkpoint/mount/file.h"

int name_look_up(struct adv_mount *mount, struct node *parent, const char *name,
		 struct node **node);
/* Asks the server again about a directory. */
int name_refresh(struct adv_mount *mount, struct node *node);
int name_read_link(struct adv_mount *mount, struct node *node, char target[PATH_ROOM]);
/* Sorted, and perhaps with a name twice. Free `entries` whatever the outcome. */
int name_list(struct adv_mount *mount, struct node *node, struct entries *entries);

int name_create(struct adv_mount *mount, struct node *parent, const char *name, mode_t mode,
		int flags, pid_t pid, struct node **node, struct opening **opening);
/* A symbolic link to `target`, or for NULL a directory. */
int name_make(struct adv_mount *mount, struct node *parent, const char *name, mode_t mode,
	      const char *target, struct node **node);
int name_link(struct adv_mount *mount, struct node *old, struct node *parent, const char *name,
	      struct node **node);
int name_remove(struct adv_mount *mount, struct node *parent, const char *name, bool is_directory);
int name_rename(struct adv_mount *mount, struct node *parent, const char *name,
		struct node *new_parent, const char *new_name, bool may_replace);
/* Syncs a directory; or a file, and then the directory that has its name. */
int name_sync(struct adv_mount *mount, struct node *node);
