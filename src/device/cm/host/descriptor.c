/*
 * The descriptors that stand for /dev/infiniband/rdma_cm. Each is a datagram socket connected to
 * itself, which holds one byte while events wait. So poll, epoll, O_NONBLOCK, signals and
 * cancellation work as on the kernel's, and its inode tells it from whatever reuses its number.
 */
#include "device/cm/host/descriptor.h"

#include "base/file.h"
#include "device/cm/binding.h"
#include "device/cm/command.h"
#include "device/cm/exchange.h"
#include "device/cm/host.h"
#include "device/cm/host/system.h"
#include "device/core/memfd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <unistd.h>

#define EXIT_TRANSMISSIONS 3
#define EXIT_LOCK_TIMEOUT_NS (200 * NS_PER_MS)

struct descriptor *_Atomic descriptors;

/* A child of vfork shares this memory, and must not end its parent's channels. */
static _Atomic pid_t owner;
static uint32_t channel_count, descriptor_limit;
/* Leak checkers do not look in the mapped table, and find the channels by this. */
static struct list channels = { &channels, &channels };
/* Each channel holds the node. One hold outlasts the last channel while orphans remain. */
static uint32_t holds;

/* By a call that is not among those which lead here. */
static uint64_t inode_of(int fd)
{
	struct stat status;
	int error = errno;
	bool is_socket = !fstatat(fd, "", &status, AT_EMPTY_PATH) && S_ISSOCK(status.st_mode);

	errno = error;
	return is_socket ? status.st_ino : 0;
}

bool descriptor_is_ours(int fd)
{
	return descriptor_may_be_ours(fd) && inode_of(fd) == load_relaxed(&descriptors[fd].inode);
}

static bool is_usable(const struct cm_channel *channel)
{
	return descriptor_is_ours(channel->fd) && descriptors[channel->fd].channel == channel;
}

/* The raw calls are no cancellation points. */
static bool take_byte(int fd)
{
	char byte;

	return syscall(SYS_recvfrom, fd, &byte, 1, MSG_DONTWAIT, NULL, NULL) >= 0;
}

/* Every event sends a byte, to wake one more reader and to trigger an edge for epoll. */
void host_announce_event(struct cm_channel *channel, bool first)
{
	if (is_usable(channel) &&
	    syscall(SYS_sendto, channel->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0) == 1 &&
	    !first)
		take_byte(channel->fd);
}

void host_clear_readable(struct cm_channel *channel)
{
	if (is_usable(channel))
		while (take_byte(channel->fd))
			;
}

static int open_socket(int flags)
{
	struct sockaddr_un self = { .sun_family = AF_UNIX };
	/* By a name of our own, since gVisor chooses none. */
	socklen_t length = (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 +
			   (socklen_t)snprintf(self.sun_path + 1, sizeof(self.sun_path) - 1,
					       "adverb-events/%" PRIx64, node_random());
	int fd = socket(AF_UNIX,
			SOCK_DGRAM | SOCK_CLOEXEC | (flags & O_NONBLOCK ? SOCK_NONBLOCK : 0), 0);

	if (fd < 0)
		return -1;
	if ((unsigned int)fd >= MAX_DESCRIPTORS)
		errno = EMFILE;
	else if (!bind(fd, (struct sockaddr *)&self, length) &&
		 !connect(fd, (struct sockaddr *)&self, length))
		return fd;
	system_close(fd);
	return -1;
}

static void end_channel(struct descriptor *descriptor)
{
	store_relaxed(&descriptor->inode, 0);
	if (!descriptor->channel)
		return;
	command_close(descriptor->channel);
	list_remove(&descriptor->channel->link);
	free(descriptor->channel);
	descriptor->channel = NULL;
	channel_count--;
}

/* Drops the lock, and then the holds that are no longer needed. */
static void unlock_and_release(void)
{
	uint32_t needed = channel_count ? channel_count : !!ids_count();
	uint32_t spare = holds - needed;

	holds = needed;
	if (!needed)
		system_stop();
	node_unlock();
	while (spare--)
		node_release();
}

static int add_channel(int flags)
{
	if (!descriptors)
		store_release(&descriptors,
			      map_zeros(MAX_DESCRIPTORS * sizeof(*descriptors), NULL));

	struct cm_channel *channel = descriptors ? malloc(sizeof(*channel)) : NULL;
	int fd = channel ? open_socket(flags) : -1;

	if (fd < 0) {
		free(channel);
		return -1;
	}
	end_channel(&descriptors[fd]); /* one that was closed behind our back */
	channel_init(channel, fd);
	channel_count++;
	descriptor_limit = max_u32(descriptor_limit, (uint32_t)fd + 1);
	list_append(&channels, &channel->link);
	descriptors[fd].channel = channel;
	store_relaxed(&descriptors[fd].inode, inode_of(fd));
	store_relaxed(&owner, getpid());
	host_clear_readable(channel); /* anyone could send to it before it was connected */
	return fd;
}

int descriptor_open(int flags)
{
	int cancel_state, error = errno;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	node_hold();
	node_lock();
	holds++;

	int fd = add_channel(flags);

	if (fd < 0)
		error = errno;
	unlock_and_release();
	pthread_setcancelstate(cancel_state, NULL);
	errno = error;
	return fd;
}

void descriptor_release(int fd)
{
	int cancel_state, error = errno;

	if (getpid() != load_relaxed(&owner))
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	node_lock();
	end_channel(&descriptors[fd]);
	unlock_and_release();
	pthread_setcancelstate(cancel_state, NULL);
	errno = error;
}

/* As on Linux, EBADF if another thread has closed the channel, and EACCES if it was inherited. */
static int run_command(int fd, uint64_t inode, const void *bytes, size_t length)
{
	int cancel_state, error = EACCES;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	node_lock();
	if (!inode || inode != load_relaxed(&descriptors[fd].inode))
		error = EBADF;
	else if (descriptors[fd].channel)
		error = command_run(descriptors[fd].channel, bytes, length);
	if (error == EAGAIN)
		host_clear_readable(descriptors[fd].channel); /* of bytes that were not ours */
	node_unlock();
	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

ssize_t descriptor_write(int fd, const void *bytes, size_t length)
{
	uint64_t inode = load_relaxed(&descriptors[fd].inode);
	int before = errno, error = run_command(fd, inode, bytes, length);
	char byte;

	while (error == EAGAIN) {
		int flags = fcntl(fd, F_GETFL);

		if (flags >= 0 && (flags & O_NONBLOCK))
			break;
		if (recv(fd, &byte, 1, MSG_PEEK) < 0)
			return -1;
		error = run_command(fd, inode, bytes, length);
		/* On Linux a wait outlasts the closing of its channel, until a signal comes. */
		if (error == EBADF)
			return pause();
	}
	errno = error ? error : before;
	return error ? -1 : (ssize_t)length;
}

dev_t descriptor_device_number(void)
{
	char text[32], *colon;

	file_read_text("/sys/class/misc/rdma_cm/dev", text, sizeof(text));

	unsigned long major = strtoul(text, &colon, 10);

	return *colon == ':' ? makedev(major, strtoul(colon + 1, NULL, 10)) : 0;
}

static void forget_id(struct cm_id *id)
{
	list_for_each(link, &id->events) {
		struct cm_event *event = container_of(link, struct cm_event, id_link);

		event->new_id = NULL; /* which may be gone already */
		channel_discard(event);
	}
	binding_unlock(id);
	if (id->channel)
		id_abandon(id);
	id_free(id);
}

/* The child shares its parent's sockets and alarm, so it lets go of them before any id. */
void cm_forget(void)
{
	system_forget();
	for (uint32_t fd = 0; fd < descriptor_limit; fd++)
		if (descriptors[fd].channel)
			descriptors[fd].channel->fd = -1;
	ids_visit(forget_id);
	for (uint32_t fd = 0; fd < descriptor_limit; fd++) {
		free(descriptors[fd].channel);
		descriptors[fd].channel = NULL;
	}
	list_init(&channels);
	channel_count = 0;
	holds = 0;
}

/*
 * A kernel disconnects what a process leaves open. Waiting for responses would delay every exit, so
 * the messages go out a few times instead. The lock may be this thread's, if a signal led here.
 */
static __attribute__((destructor)) void disconnect_at_exit(void)
{
	if (!load_relaxed(&owner) || getpid() != load_relaxed(&owner))
		return;
	for (uint64_t start_ns = clock_now_ns(); !node_try_lock(); sched_yield())
		if (clock_now_ns() - start_ns > EXIT_LOCK_TIMEOUT_NS)
			return;
	for (int copy = 0; copy < EXIT_TRANSMISSIONS; copy++)
		ids_visit(exchange_at_exit);
	node_unlock();
}
