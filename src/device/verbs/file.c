/* The mappable files that this node offers. */
#include "device/core/memfd.h"
#include "device/verbs/backing.h"
#include "device/verbs/link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static struct file {
	uint32_t id, users;
	struct backing backing; /* with a descriptor of our own */
	char *_Atomic base; /* see file_bytes(); NULL until then */
	bool offered;
} files[MAX_FILES];

uint32_t file_hold(const struct backing *backing)
{
	static uint32_t serial;
	struct file *vacant = NULL;

	if (backing->fd < 0)
		return 0;
	for (struct file *file = files; file < files + MAX_FILES; file++) {
		if (!file->users) {
			vacant = vacant ? vacant : file;
		} else if (file->backing.inode == backing->inode &&
			   file->backing.device == backing->device &&
			   file->backing.file_bytes == backing->file_bytes) {
			file->users++;
			return file->id;
		}
	}

	int fd = vacant ? fcntl(backing->fd, F_DUPFD_CLOEXEC, 0) : -1;

	if (fd < 0)
		return 0;
	serial = serial % (FILE_SPLIT / MAX_FILES - 1) + 1;
	*vacant = (struct file){ serial * MAX_FILES + (uint32_t)(vacant - files), 1, *backing, NULL,
				 false };
	vacant->backing.fd = fd;
	return vacant->id;
}

void file_release(uint32_t id)
{
	struct file *file = &files[id % MAX_FILES];

	if (!id || --file->users)
		return;
	close(file->backing.fd);
	if (file->base)
		munmap(file->base, file->backing.file_bytes);
	if (file->offered)
		links_call(forget_file, id);
	file->id = 0;
}

char *file_bytes(const struct extent *extent)
{
	struct file *file = &files[extent->file % MAX_FILES];

	if (!extent->file || file->id != extent->file ||
	    extent->file_offset > file->backing.file_bytes ||
	    extent->length > file->backing.file_bytes - extent->file_offset)
		return NULL;
	if (!file->base) {
		char *base = memfd_map(file->backing.fd, file->backing.file_bytes, NULL),
		     *none = NULL;

		if (base && !atomic_compare_exchange_strong(&file->base, &none, base))
			munmap(base, file->backing.file_bytes);
	}
	return file->base ? file->base + extent->file_offset : NULL;
}

void files_forget(void)
{
	for (struct file *file = files; file < files + MAX_FILES; file++) {
		if (file->users)
			close(file->backing.fd);
		*file = (struct file){ 0 };
	}
}

const struct backing *file_offer(uint32_t id)
{
	struct file *file = &files[id % MAX_FILES];

	if (!id || file->id != id)
		return NULL;
	file->offered = true;
	return &file->backing;
}
