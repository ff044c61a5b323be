/* The tree of the names that the kernel knows. */
/* The header has a struct of that name too. */
#define entry search_entry
#include <search.h>
#undef entry
#include <stdlib.h>

#include "checkpoint/mount/file.h"

static int by_name(const void *a, const void *b)
{
	const struct node *left = a, *right = b;

	if (left->parent != right->parent)
		return (uintptr_t)left->parent < (uintptr_t)right->parent ? -1 : 1;
	return strcmp(left->name, right->name);
}

static struct node *find(const struct adv_mount *mount, struct node *parent, const char *name)
{
	struct node **found = tfind(&(struct node){ .parent = parent, .name = (char *)name },
				    &mount->table, by_name);

	return found ? *found : NULL;
}

static void unname(struct adv_mount *mount, struct node *node)
{
	if (node->is_named)
		tdelete(node, &mount->table, by_name);
	node->is_named = false;
}

static void attach(struct adv_mount *mount, struct node *node, struct node *parent)
{
	node->parent = parent;
	list_append(&parent->children, &node->sibling);
	node->is_named = tsearch(node, &mount->table, by_name);
	node->changed_at = ++mount->clock;
}

static struct node *node_new(struct adv_mount *mount, const char *name, enum node_kind kind,
			     const struct facts *facts)
{
	struct node *node = malloc(sizeof(*node));

	if (!node)
		return NULL;
	*node = (struct node){ kind, ++mount->clock, .name = strdup(name), .facts = *facts,
			       .file_lock = PTHREAD_MUTEX_INITIALIZER };
	list_init(&node->sibling);
	list_init(&node->children);
	if (node->name)
		return node;
	free(node);
	return NULL;
}

static void node_free(struct adv_mount *mount, struct node *node)
{
	unname(mount, node);
	list_remove(&node->sibling);
	entries_free(&node->entries);
	free(node->name);
	free(node);
}

/* A node lasts while the kernel knows it, or one beneath it. */
static void free_unused(struct adv_mount *mount, struct node *node)
{
	while (node->parent && !node->lookups && list_empty(&node->children)) {
		struct node *parent = node->parent;

		node_free(mount, node);
		node = parent;
	}
}

int nodes_start(struct adv_mount *mount, enum node_kind kind, const struct facts *facts)
{
	mount->root = node_new(mount, mount->path, kind, facts);
	return mount->root ? 0 : fail_no_memory();
}

static void free_tree(struct adv_mount *mount, struct node *node)
{
	list_for_each(child, &node->children)
		free_tree(mount, container_of(child, struct node, sibling));
	file_free(node);
	node_free(mount, node);
}

void nodes_end(struct adv_mount *mount)
{
	if (mount->root)
		free_tree(mount, mount->root);
}

struct node *node_of(const struct adv_mount *mount, fuse_ino_t inode)
{
	return inode == FUSE_ROOT_ID ? mount->root : (struct node *)(uintptr_t)inode;
}

uint64_t nodes_now(struct adv_mount *mount)
{
	uint64_t now;

	pthread_mutex_lock(&mount->lock);
	now = mount->clock;
	pthread_mutex_unlock(&mount->lock);
	return now;
}

struct node *node_find(struct adv_mount *mount, struct node *parent, const char *name)
{
	struct node *node;

	pthread_mutex_lock(&mount->lock);
	node = find(mount, parent, name);
	if (node)
		node->lookups++;
	pthread_mutex_unlock(&mount->lock);
	return node;
}

static bool is_still(const struct node *node, const struct facts *facts)
{
	mode_t type = node->facts.attributes.mode & S_IFMT;

	if (!facts || type != (facts->attributes.mode & S_IFMT))
		return false;
	if (type == S_IFREG && !attributes_match(&node->facts.attributes, &facts->attributes))
		return false;
	return (type != S_IFREG && node->kind != NODE_CHECKPOINT) ||
	       node->facts.inode == facts->inode;
}

int node_learn(struct adv_mount *mount, struct node *parent, const char *name, enum node_kind kind,
	       const struct facts *facts, uint64_t asked_at, struct node **result)
{
	struct node *node;

	pthread_mutex_lock(&mount->lock);
	node = find(mount, parent, name);
	if (node && !node->is_ahead && node->changed_at <= asked_at) {
		if (is_still(node, facts)) {
			node->facts = *facts;
		} else {
			unname(mount, node);
			node = NULL;
		}
	}
	if (!node && facts && (node = node_new(mount, name, kind, facts)))
		attach(mount, node, parent);
	if (node)
		node->lookups++;
	pthread_mutex_unlock(&mount->lock);
	*result = node;
	return node ? 0 : facts ? fail_no_memory() : -ENOENT;
}

void node_forget(struct adv_mount *mount, struct node *node, uint64_t lookups)
{
	if (!node)
		return;
	pthread_mutex_lock(&mount->lock);
	node->lookups -= min_u64(lookups, node->lookups);
	free_unused(mount, node);
	pthread_mutex_unlock(&mount->lock);
}

void node_hold(struct adv_mount *mount, struct node *node)
{
	pthread_mutex_lock(&mount->lock);
	node->lookups++;
	pthread_mutex_unlock(&mount->lock);
}

void node_unname(struct adv_mount *mount, struct node *node)
{
	pthread_mutex_lock(&mount->lock);
	unname(mount, node);
	pthread_mutex_unlock(&mount->lock);
}

void node_move(struct adv_mount *mount, struct node *node, struct node *parent, char *name)
{
	struct node *former;

	pthread_mutex_lock(&mount->lock);
	former = node->parent;
	unname(mount, node);
	list_remove(&node->sibling);
	free(node->name);
	node->name = name;
	attach(mount, node, parent);
	free_unused(mount, former);
	pthread_mutex_unlock(&mount->lock);
}

void node_update(struct adv_mount *mount, struct node *node, const struct facts *facts,
		 bool is_ahead)
{
	pthread_mutex_lock(&mount->lock);
	node->facts = *facts;
	node->is_ahead = is_ahead;
	node->changed_at = ++mount->clock;
	pthread_mutex_unlock(&mount->lock);
}

struct facts node_facts(struct adv_mount *mount, const struct node *node)
{
	struct facts facts;

	pthread_mutex_lock(&mount->lock);
	facts = node->facts;
	pthread_mutex_unlock(&mount->lock);
	return facts;
}

bool node_is_ahead(struct adv_mount *mount, const struct node *node)
{
	bool is_ahead;

	pthread_mutex_lock(&mount->lock);
	is_ahead = node->is_ahead;
	pthread_mutex_unlock(&mount->lock);
	return is_ahead;
}

/* Puts `name` before `*start`, in `path`. */
static int prepend(const char *path, char **start, const char *name)
{
	size_t length = strlen(name), slash = length && **start;

	if (length + slash > (size_t)(*start - path))
		return fail(-ENAMETOOLONG, "a path is longer than %d bytes", PATH_BYTES_MAX);
	if (slash)
		*--*start = '/';
	*start = memcpy(*start - length, name, length);
	return 0;
}

int node_path(struct adv_mount *mount, const struct node *node, const char *name,
	      char path[PATH_ROOM])
{
	char *start = path + PATH_BYTES_MAX;
	int error;

	*start = '\0';
	error = prepend(path, &start, name ?: "");
	pthread_mutex_lock(&mount->lock);
	for (; node && !error; node = node->parent)
		error = node->is_named || !node->parent
				? prepend(path, &start, node->name)
				: fail(-ESTALE, "a file has been removed or replaced");
	pthread_mutex_unlock(&mount->lock);
	memmove(path, start, strlen(start) + 1);
	return error;
}

int entries_add_name(struct entries *entries, const char *name, size_t length, mode_t mode)
{
	struct entry entry = { .attributes.mode = (uint16_t)mode, .path = strndup(name, length) };

	return entry.path ? entries_add(entries, &entry) : fail_no_memory();
}

int node_list_ahead(struct adv_mount *mount, const struct node *node, struct entries *entries)
{
	int error = 0;

	pthread_mutex_lock(&mount->lock);
	list_for_each(at, &node->children) {
		const struct node *child = container_of(at, struct node, sibling);

		if (!error && child->is_named && child->is_ahead)
			error = entries_add_name(entries, child->name, NAME_MAX, S_IFREG);
	}
	pthread_mutex_unlock(&mount->lock);
	return error;
}
