/* Opens, writes, syncs and closes the files of a mount. */
#include "checkpoint/mount/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/format/names.h"

/* How far behind a stream's end its pages are evicted, and how many at least. */
#define EVICTION_BYTES (4 * MIB)

static struct adv_store *store_of(const struct file *file)
{
	return file->link->side.store;
}

static bool has_writer(const struct file *file)
{
	list_for_each(node, &file->openings) {
		const struct opening *opening = container_of(node, struct opening, node);

		if (opening->is_writing && !opening->is_closed)
			return true;
	}
	return false;
}

static void close_handle(struct file *file)
{
	if (!file->link)
		return;
	file_stop_reading(file);
	store_close_handle(store_of(file), file->handle);
	store_settle(store_of(file), &file->outcome);
	link_put(file->link);
	file->link = NULL;
}

void file_free(struct node *node)
{
	if (!node->file)
		return;
	close_handle(node->file);
	list_for_each(at, &node->file->openings)
		free(container_of(at, struct opening, node));
	free(node->file);
	node->file = NULL;
}

static int open_plain(struct adv_mount *mount, struct node *node, const struct side *side,
		      struct request *request)
{
	struct facts known = node_facts(mount, node);
	char path[PATH_ROOM];
	struct reply reply;
	int error = node_path(mount, node, NULL, path);

	request->path = path;
	error = error ?: store_open_handle(side->store, request, &reply);
	request->path = NULL;
	if (error || request->op == OP_CREATE)
		return error;
	if (request->attributes.mode) {
		known = facts_of(&reply);
		node_update(mount, node, &known, false);
	}
	/* The kernel then looks the name up again. */
	if (reply.inode == known.inode &&
	    (node->file->link || attributes_match(&reply.attributes, &known.attributes)))
		return 0;
	store_close_handle(side->store, request->handle);
	return fail(-ESTALE, PATH_FORMAT " has been changed by somebody else", path);
}

/* Gives the file a handle by OP_OPEN, OP_EDIT or OP_CREATE, in place of any that it had. */
static int open_handle(struct adv_mount *mount, struct node *node, struct request request)
{
	struct file *file = node->file;
	const struct entry *stored = NULL;
	struct link *link;
	int error = link_get(mount, &link);

	if (!error)
		error = node->kind == NODE_PLAIN
				? open_plain(mount, node, &link->side, &request)
				: job_open(mount, node, &link->side, &request.handle, &stored);
	if (error) {
		link_put(link);
		return error;
	}
	close_handle(file);
	file->link = link;
	file->handle = request.handle;
	file->is_writable = request.op != OP_OPEN;
	file->is_draft = request.op == OP_CREATE;
	file->fetcher = (struct fetcher){ .store = link->side.store,
					  .handle = request.handle,
					  .size = node_facts(mount, node).attributes.bytes,
					  .expected = stored };
	return 0;
}

/* The kernel's cache now holds what the server does not, so later opens must get another node. */
static int spoil(struct adv_mount *mount, struct node *node, int error)
{
	if (error) {
		store_spoil(store_of(node->file), &node->file->outcome, error);
		node_unname(mount, node);
	}
	return error;
}

int file_connect(struct adv_mount *mount, struct node *node)
{
	struct file *file = node->file;
	int error = store_check(store_of(file), &file->outcome);

	if (error || !(error = store_check_link(store_of(file))))
		return spoil(mount, node, error);
	if (file->is_dirty)
		return spoil(
			mount, node,
			fail(error, "writes that were not synced are lost: %s", adv_last_error()));
	return open_handle(mount, node,
			   (struct request){ .op = file->is_writable ? OP_EDIT : OP_OPEN });
}

/* Sends a change, after which the file has `bytes`, and does not wait. */
static void send_change(struct adv_mount *mount, struct node *node, struct request request,
			const void *data, uint64_t bytes)
{
	struct facts facts = node_facts(mount, node);
	struct file *file = node->file;

	facts.attributes.bytes = bytes;
	if (request.op == OP_CHANGE_FILE)
		facts.attributes.mode = request.attributes.mode;
	node_update(mount, node, &facts, true);
	file->is_dirty = true;
	request.handle = file->handle;
	if (data)
		store_send_data(store_of(file), &request, data, &file->outcome);
	else
		store_send(store_of(file), &request, NULL, &file->outcome, NULL);
}

static int await_changes(struct adv_mount *mount, struct node *node)
{
	return spoil(mount, node, store_wait(store_of(node->file), &node->file->outcome));
}

static int cut(struct adv_mount *mount, struct node *node, uint64_t bytes)
{
	if (bytes > FILE_BYTES_MAX)
		return fail(-EFBIG, "a file may have at most 2^62 bytes");
	send_change(mount, node, (struct request){ .op = OP_TRUNCATE, .offset = bytes }, NULL,
		    bytes);
	return await_changes(mount, node);
}

static void send_mode(struct adv_mount *mount, struct node *node, mode_t mode)
{
	send_change(
		mount, node,
		(struct request){ .op = OP_CHANGE_FILE,
				  .flags = REQUEST_MODE,
				  .attributes.mode = (uint16_t)(S_IFREG | (mode & ACCESSPERMS)) },
		NULL, node_facts(mount, node).attributes.bytes);
}

/* `name` is what a draft is to be called, in place of its own. */
static int publish(struct adv_mount *mount, struct node *node, const char *name)
{
	struct file *file = node->file;
	struct request request = { .op = OP_PUBLISH,
				   .flags = file->owes_time ? REQUEST_TIME : 0,
				   .handle = file->handle,
				   .attributes = { .modified_s = file->time.tv_sec,
						   .modified_ns = (uint32_t)file->time.tv_nsec },
				   .path = name };
	struct reply reply;
	struct facts facts;
	int error;

	store_send(store_of(file), &request, NULL, &file->outcome, &reply);
	error = await_changes(mount, node);
	if (error)
		return error;
	file->is_dirty = file->is_draft = file->owes_time = false;
	facts = facts_of(&reply);
	node_update(mount, node, &facts, false);
	return 0;
}

/* A log that is appended to shows at once, and a file with other names must stay the same file. */
static int open_to_write(struct adv_mount *mount, struct node *node, int flags, mode_t new_mode)
{
	struct facts facts = node_facts(mount, node);
	bool is_draft = !(flags & O_APPEND) && (new_mode || (flags & O_TRUNC && facts.links == 1));
	struct request request = { .op = OP_EDIT, .attributes.mode = (uint16_t)new_mode };
	int error;

	if (is_draft)
		request = (struct request){ .op = OP_CREATE,
					    .flags = REQUEST_STREAM,
					    .attributes = attributes_new(S_IFREG) };
	error = open_handle(mount, node, request);
	if (!error && is_draft) {
		facts.attributes.bytes = 0;
		node_update(mount, node, &facts, true);
	}
	if (!error && (is_draft || new_mode))
		send_mode(mount, node, facts.attributes.mode);
	return error || is_draft || !(flags & O_TRUNC) ? error : cut(mount, node, 0);
}

static int prepare(struct adv_mount *mount, struct node *node, int flags, mode_t new_mode)
{
	bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC || new_mode;
	struct file *file = node->file;
	int error;

	if (writes && node->kind != NODE_PLAIN)
		return -EROFS;
	if (writes &&
	    (!file->is_writable || (flags & O_TRUNC && !file->is_dirty && !has_writer(file))))
		return open_to_write(mount, node, flags, new_mode);
	if (!file->link)
		return open_handle(mount, node, (struct request){ .op = OP_OPEN });
	error = file_connect(mount, node);
	if (error && file->outcome.error)
		return -ESTALE;
	if (!error)
		file_stop_reading(file);
	return error || !(flags & O_TRUNC) ? error : cut(mount, node, 0);
}

int file_open(struct adv_mount *mount, struct node *node, int flags, mode_t new_mode, pid_t pid,
	      struct opening **result)
{
	struct opening *opening = malloc(sizeof(*opening));
	int error;

	pthread_mutex_lock(&node->file_lock);
	if (!node->file && (node->file = calloc(1, sizeof(*node->file))))
		list_init(&node->file->openings);
	error = opening && node->file ? prepare(mount, node, flags, new_mode) : fail_no_memory();
	if (!error) {
		*opening = (struct opening){ .pid = pid,
					     .is_writing =
						     (flags & O_ACCMODE) != O_RDONLY || new_mode };
		list_append(&node->file->openings, &opening->node);
		node->file->has_had_reader |= (flags & O_ACCMODE) != O_WRONLY;
		node_hold(mount, node);
		*result = opening;
	} else {
		free(opening);
		if (node->file && list_empty(&node->file->openings))
			file_free(node);
	}
	pthread_mutex_unlock(&node->file_lock);
	return error;
}

/*
 * A checkpoint is not read back, so its pages would only crowd the job's out. The writer then uses
 * the same few pages again, which is faster too. Of a file that is written out of order less is
 * evicted.
 */
static struct range find_spent(struct adv_mount *mount, struct file *file, uint64_t offset,
			       uint64_t bytes)
{
	uint64_t front = min_u64(file->written_bytes, offset), start = file->evicted_bytes;

	file->written_bytes += bytes;
	if (file->has_had_reader || front < start + 2 * EVICTION_BYTES ||
	    atomic_exchange(&mount->is_evicting, true))
		return (struct range){ 0 };
	file->evicted_bytes = front - EVICTION_BYTES;
	return (struct range){ start, file->evicted_bytes - start };
}

int file_write(struct adv_mount *mount, struct node *node, const void *data, uint32_t bytes,
	       uint64_t offset, struct range *spent)
{
	int error;

	pthread_mutex_lock(&node->file_lock);
	*spent = find_spent(mount, node->file, offset, bytes);
	error = file_connect(mount, node);
	if (!error) {
		send_change(mount, node,
			    (struct request){ .op = OP_WRITE,
					      .offset = offset,
					      .limit = bytes,
					      .payload = payload_of(data, bytes) },
			    data,
			    max_u64(node_facts(mount, node).attributes.bytes, offset + bytes));
		error = store_check(store_of(node->file), &node->file->outcome);
	}
	spoil(mount, node, error);
	pthread_mutex_unlock(&node->file_lock);
	return error;
}

/* What a killed writer leaves must not pass for the file, but may be a log that somebody wants. */
static int set_aside(struct adv_mount *mount, struct node *node)
{
	char path[PATH_ROOM], name[NAME_MAX + 1];
	int error = node_path(mount, node, NULL, path);

	if (error)
		return 0;
	snprintf(name, sizeof(name), ".%.240s.unfinished", path_leaf(path));
	mount_notice(mount, "the writer of " PATH_FORMAT " was killed; what it wrote is in '%s'",
		     path, name);
	error = publish(mount, node, name);
	node_unname(mount, node);
	return error;
}

/* With the lock, once an opening has stopped writing or lost one of its descriptors. */
static int settle(struct adv_mount *mount, struct node *node, bool is_killed)
{
	struct file *file = node->file;
	int error;

	if (!file->is_dirty && !file->owes_time && !file->outcome.error)
		return 0;
	error = file_connect(mount, node);
	if (error || has_writer(file))
		return error ?: await_changes(mount, node);
	return is_killed && file->is_draft ? set_aside(mount, node) : publish(mount, node, NULL);
}

int file_flush(struct adv_mount *mount, struct node *node, struct opening *opening, pid_t pid)
{
	bool is_last;
	int error;

	if (!opening->is_writing)
		return 0;
	is_last = !process_writes_to(mount, pid, node) &&
		  (pid == opening->pid || !process_writes_to(mount, opening->pid, node));
	pthread_mutex_lock(&node->file_lock);
	opening->is_closed |= is_last;
	error = settle(mount, node, is_last && process_is_killed(pid));
	pthread_mutex_unlock(&node->file_lock);
	return error;
}

int file_sync(struct adv_mount *mount, struct node *node)
{
	int error = 0;

	pthread_mutex_lock(&node->file_lock);
	if (node->file && !(error = file_connect(mount, node)) && node->file->is_writable)
		error = publish(mount, node, NULL);
	pthread_mutex_unlock(&node->file_lock);
	return error;
}

void file_release(struct adv_mount *mount, struct node *node, struct opening *opening)
{
	bool was_told;

	pthread_mutex_lock(&node->file_lock);
	list_remove(&opening->node);
	free(opening);
	was_told = store_check(store_of(node->file), &node->file->outcome);
	if (!was_told && !has_writer(node->file) && settle(mount, node, false))
		mount_notice(mount, "after a file was closed: %s", adv_last_error());
	if (list_empty(&node->file->openings))
		file_free(node);
	pthread_mutex_unlock(&node->file_lock);
	node_forget(mount, node, 1);
}

int file_redirect(struct adv_mount *mount, struct node *node, const char *path)
{
	int result = 0;

	pthread_mutex_lock(&node->file_lock);
	if (node->file && node->file->is_draft && !(result = file_connect(mount, node))) {
		struct request request = { .op = OP_REDIRECT,
					   .handle = node->file->handle,
					   .attributes = attributes_new(S_IFREG),
					   .path = path };

		result = spoil(mount, node, store_call(store_of(node->file), &request, NULL, NULL))
				 ?: 1;
		node->file->is_draft = *path;
	}
	pthread_mutex_unlock(&node->file_lock);
	return result;
}

static int change_writable(struct adv_mount *mount, struct node *node, const struct stat *wanted,
			   int which)
{
	struct file *file = node->file;
	int error = file_connect(mount, node);

	if (!error && which & FUSE_SET_ATTR_SIZE)
		error = cut(mount, node, (uint64_t)wanted->st_size);
	if (!error && which & FUSE_SET_ATTR_MODE)
		send_mode(mount, node, wanted->st_mode);
	if (!error && which & FUSE_SET_ATTR_MTIME) {
		file->time = wanted->st_mtim;
		file->owes_time = true;
	}
	return error || has_writer(file) ? error : settle(mount, node, false);
}

static int change_other(struct adv_mount *mount, struct node *node, const struct stat *wanted,
			int which)
{
	struct facts facts = node_facts(mount, node);
	char path[PATH_ROOM];
	struct request request = { .op = OP_CHANGE_PATH,
				   .flags = (which & FUSE_SET_ATTR_MODE ? REQUEST_MODE : 0) |
					    (which & FUSE_SET_ATTR_MTIME ? REQUEST_TIME : 0),
				   .attributes = { .modified_s = wanted->st_mtim.tv_sec,
						   .modified_ns = (uint32_t)wanted->st_mtim.tv_nsec,
						   .mode = (uint16_t)wanted->st_mode },
				   .path = path };
	struct reply reply;
	int error;

	/* After a rename, link or unlink, the kernel hands back the time that it was given. */
	if (request.attributes.modified_s == facts.attributes.modified_s &&
	    request.attributes.modified_ns == facts.attributes.modified_ns &&
	    S_ISREG(facts.attributes.mode))
		request.flags &= ~REQUEST_TIME;
	if (!request.flags)
		return 0;
	if (node->file) {
		error = file_connect(mount, node);
		request.op = OP_CHANGE_FILE;
		request.handle = node->file->handle;
		request.path = NULL;
		error = error ?: store_call(store_of(node->file), &request, NULL, &reply);
	} else {
		error = node_path(mount, node, NULL, path)
				?: link_call(mount, &request, NULL, &reply);
	}
	if (error)
		return error;
	/* Its size stays the one that the kernel has, so that another's write still shows. */
	reply.attributes.bytes = facts.attributes.bytes;
	facts = facts_of(&reply);
	node_update(mount, node, &facts, false);
	return 0;
}

int file_change(struct adv_mount *mount, struct node *node, const struct stat *wanted, int which)
{
	struct opening *opening = NULL;
	int error =
		which & FUSE_SET_ATTR_SIZE ? file_open(mount, node, O_WRONLY, 0, 0, &opening) : 0;

	if (error)
		return error;
	pthread_mutex_lock(&node->file_lock);
	if (opening)
		opening->is_closed = true;
	error = node->file && node->file->is_writable ? change_writable(mount, node, wanted, which)
						      : change_other(mount, node, wanted, which);
	pthread_mutex_unlock(&node->file_lock);
	if (opening)
		file_release(mount, node, opening);
	return error;
}
