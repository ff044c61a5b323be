/* Control messages on Unix sockets. The system calls are raw, because the wrappers can cancel a
 * thread. */
#include "device/core/control.h"

#include "base/file.h"
#include "base/util.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OVERFLOW_UID 65534U

union ancillary {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MAX_CONTROL_FDS * sizeof(int))];
};

/* A process that drops root still meets those that called it before, and that it had called. */
static _Atomic uid_t first_uid = (uid_t)-1;

int control_socket(void)
{
	first_uid = first_uid == (uid_t)-1 ? geteuid() : first_uid;
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool every_uid_is_mapped(void)
{
	char map[64];

	file_read_text("/proc/self/uid_map", map, sizeof(map));
	return strstr(map, " 4294967295\n");
}

bool control_peer_is_same_user(int socket, pid_t *pid)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) ||
	    (peer.uid != geteuid() && peer.uid != first_uid))
		return false;
	*pid = peer.pid;
	/* A user namespace shows every user that it does not map as this one. */
	return peer.uid != OVERFLOW_UID || every_uid_is_mapped() ||
	       (peer.pid > 0 && !kill(peer.pid, 0));
}

int control_accept(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	pid_t pid;

	if (fd < 0 || control_peer_is_same_user(fd, &pid))
		return fd;
	close(fd);
	errno = EACCES;
	return -1;
}

int control_send(int socket, const struct control *control, const int *fds, unsigned int fd_count)
{
	struct control versioned = *control;
	struct iovec body = { &versioned, sizeof(versioned) };
	union ancillary ancillary = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };

	versioned.version = CONTROL_VERSION;
	if (fd_count) {
		ancillary.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(fd_count * sizeof(int)),
						     .cmsg_level = SOL_SOCKET,
						     .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(&ancillary.header), fds, fd_count * sizeof(int));
		message.msg_control = &ancillary;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	return syscall(SYS_sendmsg, socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno : 0;
}

void control_close_fds(const int *fds, unsigned int fd_count)
{
	for (unsigned int i = 0; i < fd_count; i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

/* Verbs can report only a peer that does not answer, so both processes say why, once each. */
static void refuse_version(int socket, uint16_t theirs)
{
	static atomic_flag said;
	char text[256];
	int length = snprintf(text, sizeof(text),
			      "adverb: cannot meet a process with another version of the software "
			      "device (it has link format %u; " ADVERB_VERSION
			      " has %u); run both from one installation\n",
			      theirs, CONTROL_VERSION);

	if (!atomic_flag_test_and_set(&said))
		syscall(SYS_write, STDERR_FILENO, text, (size_t)length);
	control_send(socket, &(struct control){ 0 }, NULL, 0);
}

int control_receive(int socket, struct control *control, int *fds, unsigned int fd_count, int flags)
{
	struct iovec body = { control, sizeof(*control) };
	union ancillary ancillary = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &body,
				  .msg_iovlen = 1,
				  .msg_control = &ancillary,
				  .msg_controllen = CMSG_LEN(fd_count * sizeof(int)) };
	long length;

	/* A peer that ends with messages unread resets the socket, ahead of those that it sent. */
	do
		length = syscall(SYS_recvmsg, socket, &message,
				 MSG_DONTWAIT | MSG_CMSG_CLOEXEC | flags);
	while (length < 0 && errno == ECONNRESET);
	memset(fds, -1, fd_count * sizeof(int));
	if (length < 0)
		return errno;
	if (message.msg_controllen && ancillary.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&ancillary.header),
		       min_u64(ancillary.header.cmsg_len - CMSG_LEN(0), fd_count * sizeof(int)));
	if (length == sizeof(*control) && control->version == CONTROL_VERSION)
		return 0;
	control_close_fds(fds, fd_count);
	if (length >= (long)sizeof(control->version) && control->version != CONTROL_VERSION)
		refuse_version(socket, control->version);
	return length ? EPROTO : EPIPE;
}
