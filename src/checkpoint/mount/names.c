/* Looks up, lists, makes, removes and renames. */
#include "checkpoint/mount/names.h"

#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/format/names.h"

static bool is_top(const struct adv_mount *mount, const struct node *node)
{
	return node == mount->root && !*mount->path;
}

static int describe(struct adv_mount *mount, struct node *parent, const char *name,
		    enum node_kind *kind, struct facts *facts)
{
	char path[PATH_ROOM];
	struct entry entry = { 0 };
	int error;

	if (strlen(name) > NAME_MAX)
		return -ENAMETOOLONG;
	if (parent->kind != NODE_PLAIN)
		return job_look_up(mount, parent, name, kind, facts);
	*kind = is_top(mount, parent) && *name == JOB_MARK && !job_check(name + 1) ? NODE_JOB
										   : NODE_PLAIN;
	if (*kind == NODE_JOB)
		return job_describe(mount, name + 1, facts);
	error = node_path(mount, parent, name, path) ?: link_stat(mount, path, &entry, facts);
	entry_free(&entry);
	return error == -EPERM ? -ENOENT : error;
}

static int look_up(struct adv_mount *mount, struct node *parent, const char *name,
		   struct node **node)
{
	uint64_t asked_at = nodes_now(mount);
	enum node_kind kind = NODE_PLAIN;
	struct facts facts;
	int error;

	*node = node_find(mount, parent, name);
	if (*node && node_is_ahead(mount, *node))
		return 0;
	node_forget(mount, *node, 1);
	error = describe(mount, parent, name, &kind, &facts);
	if (error && error != -ENOENT)
		return error;
	return node_learn(mount, parent, name, kind, error ? NULL : &facts, asked_at, node);
}

int name_look_up(struct adv_mount *mount, struct node *parent, const char *name, struct node **node)
{
	int error;

	pthread_rwlock_rdlock(&mount->names);
	error = look_up(mount, parent, name, node);
	pthread_rwlock_unlock(&mount->names);
	return error;
}

static int stat_node(struct adv_mount *mount, struct node *node, struct entry *entry,
		     struct facts *facts)
{
	char path[PATH_ROOM];
	int error;

	*entry = (struct entry){ 0 };
	pthread_rwlock_rdlock(&mount->names);
	error = node_path(mount, node, NULL, path) ?: link_stat(mount, path, entry, facts);
	pthread_rwlock_unlock(&mount->names);
	return error;
}

int name_refresh(struct adv_mount *mount, struct node *node)
{
	struct entry entry;
	struct facts facts;
	int error = stat_node(mount, node, &entry, &facts);

	if (!error && S_ISDIR(facts.attributes.mode))
		node_update(mount, node, &facts, false);
	entry_free(&entry);
	/* A directory that is removed can still be somebody's working directory. */
	return error == -ESTALE || error == -ENOENT ? 0 : error;
}

int name_read_link(struct adv_mount *mount, struct node *node, char target[PATH_ROOM])
{
	struct entry entry;
	struct facts facts;
	int error;

	if (node->kind != NODE_PLAIN)
		return job_read_link(mount, node, target);
	error = stat_node(mount, node, &entry, &facts) ?: (entry.target ? 0 : -ESTALE);
	if (!error)
		snprintf(target, PATH_ROOM, "%s", entry.target);
	entry_free(&entry);
	return error;
}

struct listing_call {
	const char *path;
	uint16_t flags;
	struct entries *entries;
};

static int list_on_server(const struct side *side, void *context)
{
	const struct listing_call *call = context;
	struct entries listed;
	int error = side_list(side, call->path, call->flags, &listed);

	for (size_t i = 0; !error && i < listed.count; i++)
		error = entries_add(call->entries, &listed.at[i]);
	entries_free(&listed);
	return error;
}

int name_list(struct adv_mount *mount, struct node *node, struct entries *entries)
{
	char path[PATH_ROOM];
	int error;

	*entries = (struct entries){ 0 };
	pthread_rwlock_rdlock(&mount->names);
	/* Drafts come first, so that one which is closed meanwhile is not missed. */
	if (node->kind == NODE_PLAIN)
		error = node_path(mount, node, NULL, path) ?: node_list_ahead(mount, node, entries)
			?: link_use(mount, true, list_on_server, &(struct listing_call){ path, 0, entries });
	else
		error = job_list(mount, node, entries);
	if (!error && is_top(mount, node))
		error = link_use(mount, true, list_on_server,
				 &(struct listing_call){ "", REQUEST_JOBS, entries });
	pthread_rwlock_unlock(&mount->names);
	entries_sort(entries);
	return error;
}

/* The path of a name that is to be changed. */
static int writable_path(struct adv_mount *mount, const struct node *parent, const char *name,
			 char path[PATH_ROOM])
{
	if (parent->kind != NODE_PLAIN || (is_top(mount, parent) && *name == JOB_MARK))
		return -EROFS;
	return node_path(mount, parent, name, path);
}

/* The node of a name that is gone. */
static void drop_name(struct adv_mount *mount, struct node *parent, const char *name)
{
	struct node *node = node_find(mount, parent, name);

	if (node)
		node_unname(mount, node);
	node_forget(mount, node, 1);
}

int name_create(struct adv_mount *mount, struct node *parent, const char *name, mode_t mode,
		int flags, pid_t pid, struct node **node, struct opening **opening)
{
	struct facts facts = { attributes_new(S_IFREG | (mode & ACCESSPERMS)), .links = 1 };
	char path[PATH_ROOM];
	int error;

	pthread_rwlock_rdlock(&mount->names);
	drop_name(mount, parent, name);
	error = writable_path(mount, parent, name, path)
			?: node_learn(mount, parent, name, NODE_PLAIN, &facts, 0, node);
	if (!error &&
	    (error = file_open(mount, *node, flags, facts.attributes.mode, pid, opening))) {
		node_unname(mount, *node);
		node_forget(mount, *node, 1);
	}
	pthread_rwlock_unlock(&mount->names);
	return error;
}

static int sync_parent(struct adv_mount *mount, const char *path)
{
	char parent[PATH_ROOM];

	snprintf(parent, sizeof(parent), "%.*s", (int)(path_leaf(path) - path), path);
	path_strip_slashes(parent);
	return link_call(mount, &(struct request){ .op = OP_SETTLE, .path = parent }, NULL, NULL);
}

/* It is synced at once, so that an fsync() of a file in it need not look further up. */
static int make_directory(struct adv_mount *mount, struct request *request)
{
	struct reply reply;
	int error = link_call(mount, request, NULL, &reply);

	if (error || !(reply.flags & REPLY_CREATED))
		return error ?: -EEXIST;
	/* The server's umask is not the caller's. */
	request->op = OP_CHANGE_PATH;
	request->flags = REQUEST_MODE;
	return link_call(mount, request, NULL, NULL) ?: sync_parent(mount, request->path);
}

int name_make(struct adv_mount *mount, struct node *parent, const char *name, mode_t mode,
	      const char *target, struct node **node)
{
	char path[PATH_ROOM];
	struct request request = { .op = target ? OP_SYMLINK : OP_MKDIR,
				   .attributes = attributes_new(mode),
				   .path = path };
	int error;

	pthread_rwlock_rdlock(&mount->names);
	error = writable_path(mount, parent, name, path)
			?: (target ? link_call(mount, &request, target, NULL)
				   : make_directory(mount, &request));
	if (!error) {
		drop_name(mount, parent, name);
		error = look_up(mount, parent, name, node);
	}
	pthread_rwlock_unlock(&mount->names);
	return error;
}

int name_link(struct adv_mount *mount, struct node *old, struct node *parent, const char *name,
	      struct node **node)
{
	char from[PATH_ROOM], to[PATH_ROOM];
	int error = old->kind == NODE_PLAIN ? file_sync(mount, old) : -EXDEV;

	if (error)
		return error;
	pthread_rwlock_rdlock(&mount->names);
	error = node_path(mount, old, NULL, from) ?: writable_path(mount, parent, name, to)
		?: link_call(mount, &(struct request){ .op = OP_LINK, .path = from }, to, NULL) ?: look_up(mount, parent, name, node);
	pthread_rwlock_unlock(&mount->names);
	return error;
}

/* Removes a path that may be only a draft's, and so not on the server. */
static int remove_path(struct adv_mount *mount, const char *path, uint16_t flags, bool is_draft)
{
	int error =
		link_call(mount, &(struct request){ .op = OP_REMOVE, .flags = flags, .path = path },
			  NULL, NULL);

	return error == -ENOENT && is_draft ? 0 : error;
}

/* Returns whether it was a draft. One that has failed will never get a name anyway. */
static bool discard_draft(struct adv_mount *mount, struct node *parent, const char *name)
{
	struct node *node = node_find(mount, parent, name);
	bool was_draft = node && file_redirect(mount, node, "");

	node_forget(mount, node, 1);
	return was_draft;
}

int name_remove(struct adv_mount *mount, struct node *parent, const char *name, bool is_directory)
{
	char path[PATH_ROOM];
	int error;

	pthread_rwlock_rdlock(&mount->names);
	error = writable_path(mount, parent, name, path)
			?: remove_path(mount, path, is_directory ? REQUEST_STRICT : 0,
				       discard_draft(mount, parent, name));
	if (!error)
		drop_name(mount, parent, name);
	pthread_rwlock_unlock(&mount->names);
	return error;
}

/* A draft takes its new name only when it is whole, so the file that it replaces stays until then.
 */
static int rename_on_server(struct adv_mount *mount, struct node *node, const char *from,
			    const char *to, bool may_replace)
{
	int is_draft = node ? file_redirect(mount, node, to) : 0;

	if (is_draft)
		return is_draft < 0 ? is_draft : remove_path(mount, from, 0, true);
	return link_call(mount,
			 &(struct request){ .op = OP_RENAME,
					    .flags = may_replace ? 0 : REQUEST_STRICT,
					    .path = from },
			 to, NULL);
}

int name_rename(struct adv_mount *mount, struct node *parent, const char *name,
		struct node *new_parent, const char *new_name, bool may_replace)
{
	char from[PATH_ROOM], to[PATH_ROOM], *copy = strdup(new_name);
	struct node *node;
	int error;

	pthread_rwlock_wrlock(&mount->names);
	node = node_find(mount, parent, name);
	error = copy ? writable_path(mount, parent, name, from)
				?: writable_path(mount, new_parent, new_name, to)
		     : fail_no_memory();
	if (!error) {
		discard_draft(mount, new_parent, new_name);
		error = rename_on_server(mount, node, from, to, may_replace);
	}
	if (!error)
		drop_name(mount, new_parent, new_name);
	if (!error && node)
		node_move(mount, node, new_parent, copy);
	else
		free(copy);
	pthread_rwlock_unlock(&mount->names);
	node_forget(mount, node, 1);
	return error;
}

int name_sync(struct adv_mount *mount, struct node *node)
{
	bool is_directory = S_ISDIR(node_facts(mount, node).attributes.mode);
	int error = is_directory ? 0 : file_sync(mount, node);
	char path[PATH_ROOM];

	if (error || node->kind != NODE_PLAIN)
		return error;
	pthread_rwlock_rdlock(&mount->names);
	/* Without a path, it has no name to be lost. */
	if (!node_path(mount, node, NULL, path))
		error = is_directory ? link_call(mount,
						 &(struct request){ .op = OP_SETTLE, .path = path },
						 NULL, NULL)
				     : sync_parent(mount, path);
	pthread_rwlock_unlock(&mount->names);
	return error;
}
