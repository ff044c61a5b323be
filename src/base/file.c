/* Reading a small file, and making a memfd. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

void file_read_text(const char *path, char *text, size_t size)
{
	int error = errno, fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);

	text[length > 0 ? length : 0] = '\0';
	if (fd >= 0)
		close(fd);
	errno = error;
}

bool file_grow(int fd, size_t bytes)
{
	struct rlimit limit;

	/* Growing a file past this limit raises SIGXFSZ, which would end the program. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < bytes) {
		errno = EFBIG;
		return false;
	}
	return !ftruncate(fd, (off_t)bytes);
}

int memfd_make(const char *name, size_t bytes)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd >= 0 && (!file_grow(fd, bytes) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))) {
		close(fd);
		return -1;
	}
	return fd;
}
