/* The calls of FUSE: their arguments, and their answers. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "checkpoint/mount/names.h"

#define CACHED_S 1.0
#define UNKNOWN_INODE UINT32_MAX /* in a listing, as libfuse has it */

static struct adv_mount *mount_of(fuse_req_t request)
{
	return fuse_req_userdata(request);
}

static struct node *node_in(fuse_req_t request, fuse_ino_t inode)
{
	return node_of(mount_of(request), inode);
}

static struct opening *opening_of(const struct fuse_file_info *info)
{
	return (struct opening *)(uintptr_t)info->fh;
}

/* What no file system would answer becomes EIO, and its cause goes to the log. */
static void answer(fuse_req_t request, int error)
{
	bool is_foreign = is_link_error(error) || error == -EBADMSG || error == -EPROTO ||
			  error == -EPROTONOSUPPORT || error == -EBADF || error == -ENOSYS ||
			  error < -EHWPOISON;

	if (is_foreign || error == -EIO || error == -ENOSPC || error == -EDQUOT || error == -EMFILE)
		mount_notice(mount_of(request), "%s", adv_last_error());
	fuse_reply_err(request, is_foreign ? EIO : -error);
}

static struct stat status_of(struct adv_mount *mount, const struct node *node)
{
	struct facts facts = node_facts(mount, node);
	struct timespec time = { facts.attributes.modified_s, facts.attributes.modified_ns };

	return (struct stat){ .st_ino = node->number,
			      .st_mode = facts.attributes.mode,
			      .st_nlink = node->kind == NODE_PLAIN ? facts.links : 1,
			      .st_uid = mount->user,
			      .st_gid = mount->group,
			      .st_size = (off_t)facts.attributes.bytes,
			      .st_blksize = BLOCK_BYTES,
			      .st_blocks = (blkcnt_t)(align_up(facts.attributes.bytes, S_BLKSIZE) /
						      S_BLKSIZE),
			      .st_atim = time,
			      .st_mtim = time,
			      .st_ctim = time };
}

/* A file's name is looked up at each use, so that an open sees what another host has closed. */
static struct fuse_entry_param entry_of(struct adv_mount *mount, const struct node *node)
{
	struct stat status = status_of(mount, node);

	return (struct fuse_entry_param){
		.ino = (uintptr_t)node,
		.attr = status,
		.attr_timeout = CACHED_S,
		.entry_timeout = S_ISDIR(status.st_mode) || node->kind == NODE_STORED ? CACHED_S : 0
	};
}

static void answer_with_node(fuse_req_t request, int error, struct node *const *node)
{
	struct adv_mount *mount = mount_of(request);
	struct fuse_entry_param entry;

	if (error) {
		answer(request, error);
		return;
	}
	entry = entry_of(mount, *node);
	if (fuse_reply_entry(request, &entry))
		node_forget(mount, *node, 1);
}

static void answer_with_status(fuse_req_t request, int error, const struct node *node)
{
	struct stat status = status_of(mount_of(request), node);

	if (error)
		answer(request, error);
	else
		fuse_reply_attr(request, &status, CACHED_S);
}

static void on_init(void *mount, struct fuse_conn_info *connection)
{
	(void)mount;
	connection->want |= connection->capable & FUSE_CAP_WRITEBACK_CACHE;
	/* The first would ask for a file's time before each read, and the second is not
	 * implemented. */
	connection->want &= ~(unsigned int)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_HANDLE_KILLPRIV);
	connection->max_write = BLOCK_BYTES;
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct node *node;

	answer_with_node(request,
			 name_look_up(mount_of(request), node_in(request, parent), name, &node),
			 &node);
}

static void on_forget(fuse_req_t request, fuse_ino_t inode, uint64_t lookups)
{
	node_forget(mount_of(request), node_in(request, inode), lookups);
	fuse_reply_none(request);
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct node *node = node_in(request, inode);
	bool may_be_old = node->kind == NODE_PLAIN &&
			  S_ISDIR(node_facts(mount_of(request), node).attributes.mode);

	(void)info;
	answer_with_status(request, may_be_old ? name_refresh(mount_of(request), node) : 0, node);
}

static void on_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *wanted, int which,
		       struct fuse_file_info *info)
{
	struct adv_mount *mount = mount_of(request);
	struct node *node = node_in(request, inode);
	int error = -EROFS;

	(void)info;
	if (which & FUSE_SET_ATTR_MTIME_NOW)
		wanted->st_mtim = timespec_from_ns(clock_read_ns(CLOCK_REALTIME));
	if ((which & FUSE_SET_ATTR_UID && wanted->st_uid != mount->user) ||
	    (which & FUSE_SET_ATTR_GID && wanted->st_gid != mount->group)) {
		error = -EPERM;
	} else if (node->kind == NODE_PLAIN) {
		pthread_rwlock_rdlock(&mount->names);
		error = file_change(mount, node, wanted, which);
		pthread_rwlock_unlock(&mount->names);
	}
	answer_with_status(request, error, node);
}

static void on_readlink(fuse_req_t request, fuse_ino_t inode)
{
	char target[PATH_ROOM];
	int error = name_read_link(mount_of(request), node_in(request, inode), target);

	if (error)
		answer(request, error);
	else
		fuse_reply_readlink(request, target);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	struct node *node;

	answer_with_node(request,
			 name_make(mount_of(request), node_in(request, parent), name,
				   S_IFDIR | mode, NULL, &node),
			 &node);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
	struct node *node;

	answer_with_node(request,
			 name_make(mount_of(request), node_in(request, parent), name, S_IFLNK,
				   target, &node),
			 &node);
}

static void on_link(fuse_req_t request, fuse_ino_t inode, fuse_ino_t parent, const char *name)
{
	struct node *node;

	answer_with_node(request,
			 name_link(mount_of(request), node_in(request, inode),
				   node_in(request, parent), name, &node),
			 &node);
}

static void on_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	answer(request, name_remove(mount_of(request), node_in(request, parent), name, false));
}

static void on_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	answer(request, name_remove(mount_of(request), node_in(request, parent), name, true));
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *name,
		      fuse_ino_t new_parent, const char *new_name, unsigned int flags)
{
	answer(request, flags & ~RENAME_NOREPLACE
				? -EINVAL
				: name_rename(mount_of(request), node_in(request, parent), name,
					      node_in(request, new_parent), new_name, !flags));
}

static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
		      struct fuse_file_info *info)
{
	struct adv_mount *mount = mount_of(request);
	struct fuse_entry_param entry;
	struct opening *opening;
	struct node *node;
	int error = name_create(mount, node_in(request, parent), name, mode, info->flags,
				fuse_req_ctx(request)->pid, &node, &opening);

	if (error) {
		answer(request, error);
		return;
	}
	entry = entry_of(mount, node);
	info->fh = (uintptr_t)opening;
	if (fuse_reply_create(request, &entry, info)) {
		file_release(mount, node, opening);
		node_forget(mount, node, 1);
	}
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct adv_mount *mount = mount_of(request);
	struct node *node = node_in(request, inode);
	struct opening *opening;
	int error;

	pthread_rwlock_rdlock(&mount->names);
	error = file_open(mount, node, info->flags, 0, fuse_req_ctx(request)->pid, &opening);
	pthread_rwlock_unlock(&mount->names);
	if (error) {
		answer(request, error);
		return;
	}
	info->fh = (uintptr_t)opening;
	if (fuse_reply_open(request, info))
		file_release(mount, node, opening);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t bytes, off_t offset,
		    struct fuse_file_info *info)
{
	int error = file_read(mount_of(request), node_in(request, inode), request, bytes,
			      (uint64_t)offset);

	(void)info;
	if (error)
		answer(request, error);
}

static void on_write(fuse_req_t request, fuse_ino_t inode, const char *data, size_t bytes,
		     off_t offset, struct fuse_file_info *info)
{
	struct adv_mount *mount = mount_of(request);
	struct range spent;
	int error = file_write(mount, node_of(mount, inode), data, (uint32_t)bytes,
			       (uint64_t)offset, &spent);

	(void)info;
	if (error)
		answer(request, error);
	else
		fuse_reply_write(request, bytes);
	if (spent.bytes) {
		fuse_lowlevel_notify_inval_inode(mount->session, inode, (off_t)spent.offset,
						 (off_t)spent.bytes);
		mount->is_evicting = false;
	}
}

static void on_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	answer(request, file_flush(mount_of(request), node_in(request, inode), opening_of(info),
				   fuse_req_ctx(request)->pid));
}

static void on_fsync(fuse_req_t request, fuse_ino_t inode, int only_data,
		     struct fuse_file_info *info)
{
	(void)only_data;
	(void)info;
	answer(request, name_sync(mount_of(request), node_in(request, inode)));
}

static void on_release(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	file_release(mount_of(request), node_in(request, inode), opening_of(info));
	answer(request, 0);
}

static void on_opendir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct entries *entries = calloc(1, sizeof(*entries));

	(void)inode;
	info->fh = (uintptr_t)entries;
	if (!entries)
		answer(request, -ENOMEM);
	else if (fuse_reply_open(request, info))
		free(entries);
}

/* Position 0 and 1 are "." and "..". */
static size_t fill_listing(fuse_req_t request, const struct entries *entries, size_t position,
			   char *buffer, size_t room)
{
	size_t used = 0;

	for (; position < entries->count + 2; position++) {
		const struct entry *entry = position < 2 ? NULL : &entries->at[position - 2];
		struct stat status = { .st_ino = UNKNOWN_INODE,
				       .st_mode = entry ? entry->attributes.mode : S_IFDIR };
		size_t bytes;

		if (entry && entry != entries->at && !strcmp(entry->path, entry[-1].path))
			continue;
		bytes = fuse_add_direntry(request, buffer + used, room - used,
					  entry	     ? entry->path
					  : position ? ".."
						     : ".",
					  &status, (off_t)position + 1);
		if (bytes > room - used)
			break;
		used += bytes;
	}
	return used;
}

static void on_readdir(fuse_req_t request, fuse_ino_t inode, size_t room, off_t position,
		       struct fuse_file_info *info)
{
	struct entries *entries = (struct entries *)(uintptr_t)info->fh;
	char *buffer = malloc(room);
	int error = buffer ? 0 : -ENOMEM;

	if (!error && !position) {
		entries_free(entries);
		error = name_list(mount_of(request), node_in(request, inode), entries);
	}
	if (error)
		answer(request, error);
	else
		fuse_reply_buf(request, buffer,
			       fill_listing(request, entries, (size_t)position, buffer, room));
	free(buffer);
}

static void on_releasedir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct entries *entries = (struct entries *)(uintptr_t)info->fh;

	(void)inode;
	entries_free(entries);
	free(entries);
	answer(request, 0);
}

struct measuring {
	const char *path;
	struct space space;
};

static int measure(const struct side *side, void *context)
{
	struct measuring *measuring = context;
	struct chunk *chunk;
	struct codec codec;
	int error = side_fetch(side, &(struct request){ .op = OP_SPACE, .path = measuring->path },
			       &chunk, &codec, NULL);

	if (!error)
		codec_space(&codec, &measuring->space);
	store_give_chunk(side->store, chunk);
	return error;
}

static void on_statfs(fuse_req_t request, fuse_ino_t inode)
{
	struct adv_mount *mount = mount_of(request);
	struct measuring call = { .path = mount->root->kind == NODE_PLAIN ? mount->path : "" };
	int error = link_use(mount, true, measure, &call);

	(void)inode;
	if (error)
		answer(request, error);
	else
		fuse_reply_statfs(request,
				  &(struct statvfs){ .f_bsize = BLOCK_BYTES,
						     .f_frsize = KIB,
						     .f_blocks = call.space.bytes / KIB,
						     .f_bfree = call.space.free_bytes / KIB,
						     .f_bavail = call.space.available_bytes / KIB,
						     .f_files = call.space.files,
						     .f_ffree = call.space.free_files,
						     .f_namemax = NAME_MAX });
}

const struct fuse_lowlevel_ops mount_operations = {
	.init = on_init,
	.lookup = on_lookup,
	.forget = on_forget,
	.getattr = on_getattr,
	.setattr = on_setattr,
	.readlink = on_readlink,
	.mkdir = on_mkdir,
	.symlink = on_symlink,
	.link = on_link,
	.unlink = on_unlink,
	.rmdir = on_rmdir,
	.rename = on_rename,
	.create = on_create,
	.open = on_open,
	.read = on_read,
	.write = on_write,
	.flush = on_flush,
	.fsync = on_fsync,
	.release = on_release,
	.opendir = on_opendir,
	.readdir = on_readdir,
	.releasedir = on_releasedir,
	.fsyncdir = on_fsync,
	.statfs = on_statfs,
};
