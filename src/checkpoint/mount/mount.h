/*
 * A mount: a translation of FUSE's calls into requests. The kernel's page cache gathers small
 * writes, and hands them over in blocks.
 *
 * Locks are taken in this order: `names`, a node's `file_lock`, `link_lock`, `lock`.
 */
#pragma once
#define FUSE_USE_VERSION 32
#include <adverb/mount.h>
#include <fuse_lowlevel.h>
#include <limits.h>

#include "base/list.h"
#include "checkpoint/client/side.h"

/* One connection. Open files keep a lost one until they learn of that. */
struct link {
	struct side side;
	atomic_uint users;
};

enum node_kind {
	NODE_PLAIN,
	NODE_JOB, /* the rest are read-only */
	NODE_LATEST,
	NODE_CHECKPOINT,
	NODE_RANK,
	NODE_STORED,
};

/* What the server says of a file. */
struct facts {
	struct attributes attributes;
	uint64_t inode; /* of a checkpoint: its attempt */
	uint32_t links; /* of a checkpoint: its ranks */
};

/*
 * A name that the kernel knows. The kernel never asks again for the size of a file whose writes it
 * caches, so a file that somebody else has changed gets a new node.
 */
struct node {
	enum node_kind kind;
	uint64_t number; /* its st_ino */

	/* Under the mount's `lock`. */
	struct node *parent;
	char *name;
	bool is_named; /* false once its name is gone, or is another node's */
	struct list sibling, children;
	uint64_t lookups; /* by the kernel, and by calls of ours that are under way */
	struct facts facts;
	bool is_ahead; /* it is being written, so the server cannot tell about it */
	uint64_t changed_at; /* by the mount's `clock` */

	pthread_mutex_t file_lock; /* of the rest */
	struct file *file; /* while it is open */
	struct entries entries; /* NODE_RANK, once `is_loaded` */
	bool is_loaded;
	uint64_t latest, listed; /* NODE_JOB: what was found whole, and the sum of the list then */
};

struct adv_mount {
	struct adv_mount_options options;
	char path[PATH_ROOM];
	struct fuse_session *session;
	bool is_mounted;
	dev_t device;
	uid_t user; /* to whom every file seems to belong */
	gid_t group;

	/* One thread evicts pages at a time, since the kernel may wait for the others to write one.
	 */
	atomic_bool is_evicting;
	pthread_rwlock_t names; /* a rename holds it alone, and whatever uses a path shares it */
	pthread_mutex_t link_lock;
	struct link *link; /* NULL while there is none */
	uint64_t waits_until_ns; /* for a server that was lost */

	pthread_mutex_t lock;
	struct node *root;
	void *table; /* the named nodes, by parent and name */
	uint64_t clock;
};

static inline struct facts facts_of(const struct reply *reply)
{
	return (struct facts){ reply->attributes, reply->inode, reply->links };
}

static inline bool is_link_error(int error)
{
	return error == -ECONNRESET || error == -ETIMEDOUT;
}

/* ---- links.c ---- */

/* The live connection; it waits for a server that is restarting. */
int link_get(struct adv_mount *mount, struct link **link);
/* Ignores NULL. */
void link_put(struct link *link);
/*
 * Calls `use` with the live connection. If that is lost meanwhile and `may_repeat`, calls it once
 * more with the next.
 */
int link_use(struct adv_mount *mount, bool may_repeat,
	     int (*use)(const struct side *side, void *context), void *context);
/* One request, whose payload is `text` unless that is NULL. It is not repeated. */
int link_call(struct adv_mount *mount, struct request *request, const char *text,
	      struct reply *reply);
/* Free `entry` whatever the outcome. */
int link_stat(struct adv_mount *mount, const char *path, struct entry *entry, struct facts *facts);

__attribute__((format(printf, 2, 3))) void mount_notice(const struct adv_mount *mount,
							const char *format, ...);

/* ---- nodes.c. These take `lock` themselves. ---- */

int nodes_start(struct adv_mount *mount, enum node_kind kind, const struct facts *facts);
void nodes_end(struct adv_mount *mount);
struct node *node_of(const struct adv_mount *mount, fuse_ino_t inode);
/* The node of that name, with a lookup counted; or NULL. */
struct node *node_find(struct adv_mount *mount, struct node *parent, const char *name);
/*
 * The same, for what the server said of that name when asked at `asked_at`: a new node unless the
 * old one is still right. `facts` is NULL if the name is missing.
 */
int node_learn(struct adv_mount *mount, struct node *parent, const char *name, enum node_kind kind,
	       const struct facts *facts, uint64_t asked_at, struct node **node);
uint64_t nodes_now(struct adv_mount *mount);
/* Counts a lookup. */
void node_hold(struct adv_mount *mount, struct node *node);
/* Ignores NULL. */
void node_forget(struct adv_mount *mount, struct node *node, uint64_t lookups);
void node_unname(struct adv_mount *mount, struct node *node);
/* Takes `name`, which is from malloc(). No other node may have it. */
void node_move(struct adv_mount *mount, struct node *node, struct node *parent, char *name);
/* Of a change that this mount made. */
void node_update(struct adv_mount *mount, struct node *node, const struct facts *facts,
		 bool is_ahead);
struct facts node_facts(struct adv_mount *mount, const struct node *node);
bool node_is_ahead(struct adv_mount *mount, const struct node *node);
/* The path on the server of `node`, or of `name` in it. -ESTALE if it has none. */
int node_path(struct adv_mount *mount, const struct node *node, const char *name,
	      char path[PATH_ROOM]);
/* Adds the files in `node` that are being written. */
int node_list_ahead(struct adv_mount *mount, const struct node *node, struct entries *entries);
/* Adds an entry that has only a name and a type. */
int entries_add_name(struct entries *entries, const char *name, size_t length, mode_t mode);

/* ---- jobs.c: the nodes that are not plain ---- */

int job_describe(struct adv_mount *mount, const char *job, struct facts *facts);
int job_look_up(struct adv_mount *mount, struct node *parent, const char *name,
		enum node_kind *kind, struct facts *facts);
int job_list(struct adv_mount *mount, struct node *node, struct entries *entries);
int job_read_link(struct adv_mount *mount, struct node *node, char target[PATH_ROOM]);
/* Opens a NODE_STORED. The entry lasts as long as the node. */
int job_open(struct adv_mount *mount, struct node *node, const struct side *side, uint16_t *handle,
	     const struct entry **entry);

/* ---- closer.c ---- */

/* Whether that process or thread still has the node open for writing. */
bool process_writes_to(const struct adv_mount *mount, pid_t pid, const struct node *node);
bool process_is_killed(pid_t pid);

/* ---- operations.c ---- */

extern const struct fuse_lowlevel_ops mount_operations;
