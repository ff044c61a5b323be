/* Event queues. The provider has no events, so they hold only what the program writes. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "provider/provider.h"

struct eq {
	struct fid_eq fid;
	struct fabric *fabric;
	bool writable;
	enum fi_wait_obj wait_object;
	int fd; /* counts the events */
	pthread_mutex_t lock;
	pthread_cond_t written;
	struct list events;
};

struct event {
	struct list node;
	uint32_t type;
	size_t length;
	char bytes[];
};

static struct eq *eq_of(struct fid_eq *fid)
{
	return container_of(fid, struct eq, fid);
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *bytes, size_t length,
			UNUSED uint64_t flags)
{
	struct eq *eq = eq_of(fid);
	struct event *event;

	if (!eq->writable || length > INT32_MAX)
		return -FI_EINVAL;
	event = malloc(sizeof(*event) + length);
	if (!event)
		return -FI_ENOMEM;
	*event = (struct event){ .type = type, .length = length };
	memcpy(event->bytes, bytes, length);
	pthread_mutex_lock(&eq->lock);
	list_append(&eq->events, &event->node);
	eventfd_write(eq->fd, 1);
	pthread_cond_broadcast(&eq->written);
	pthread_mutex_unlock(&eq->lock);
	return (ssize_t)length;
}

static ssize_t take_event(struct eq *eq, uint32_t *type, void *bytes, size_t room, uint64_t flags)
{
	struct event *event = container_of(eq->events.next, struct event, node);
	size_t length = event->length;

	if (length > room)
		return -FI_ETOOSMALL;
	*type = event->type;
	memcpy(bytes, event->bytes, length);
	if (!(flags & FI_PEEK)) {
		eventfd_read(eq->fd, &(eventfd_t){ 0 });
		list_remove(&event->node);
		free(event);
	}
	return (ssize_t)length;
}

static ssize_t eq_wait(struct fid_eq *fid, uint32_t *type, void *bytes, size_t room, int timeout_ms,
		       uint64_t flags)
{
	const struct timespec deadline = timespec_from_ns(clock_now_ns() + timeout_of(timeout_ms));
	struct eq *eq = eq_of(fid);
	ssize_t result;

	pthread_mutex_lock(&eq->lock);
	while (timeout_ms && list_empty(&eq->events) &&
	       !pthread_cond_clockwait(&eq->written, &eq->lock, CLOCK_MONOTONIC, &deadline))
		continue;
	result = list_empty(&eq->events) ? -FI_EAGAIN : take_event(eq, type, bytes, room, flags);
	pthread_mutex_unlock(&eq->lock);
	return result;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *bytes, size_t room, uint64_t flags)
{
	return eq_wait(fid, type, bytes, room, 0, flags);
}

static ssize_t eq_read_error(UNUSED struct fid_eq *fid, UNUSED struct fi_eq_err_entry *entry,
			     UNUSED uint64_t flags)
{
	return -FI_EAGAIN;
}

static const char *eq_explain(UNUSED struct fid_eq *fid, int error, UNUSED const void *data,
			      UNUSED char *text, UNUSED size_t length)
{
	return fi_strerror(error);
}

bool eq_is_ready(struct fid *fid)
{
	return poll(&(struct pollfd){ container_of(fid, struct eq, fid.fid)->fd, POLLIN, 0 }, 1,
		    0) > 0;
}

static int eq_fd(struct fid *fid)
{
	return container_of(fid, struct eq, fid.fid)->fd;
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	return wait_control(fid, container_of(fid, struct eq, fid.fid)->wait_object, eq_fd, command,
			    argument);
}

static int eq_close(struct fid *fid)
{
	struct eq *eq = container_of(fid, struct eq, fid.fid);

	list_for_each(node, &eq->events)
		free(container_of(node, struct event, node));
	close(eq->fd);
	pthread_cond_destroy(&eq->written);
	pthread_mutex_destroy(&eq->lock);
	eq->fabric->users--;
	free(eq);
	return 0;
}

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(eq_close, UNSUPPORTED, eq_control);
	static struct fi_ops_eq ops = {
		.size = sizeof(ops),
		.read = eq_read,
		.readerr = eq_read_error,
		.write = eq_write,
		.sread = eq_wait,
		.strerror = eq_explain,
	};
	struct eq *eq;

	if (!attr)
		return -FI_EINVAL;
	if (wait_object_for(attr->wait_obj) < 0)
		return -FI_ENOSYS;
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	eq->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	if (eq->fd < 0) {
		free(eq);
		return -FI_EMFILE;
	}
	eq->wait_object = wait_object_for(attr->wait_obj);
	eq->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &fid_ops }, &ops };
	eq->fabric = container_of(fabric, struct fabric, fid);
	eq->fabric->users++;
	eq->writable = attr->flags & FI_WRITE;
	pthread_mutex_init(&eq->lock, NULL);
	pthread_cond_init(&eq->written, NULL);
	list_init(&eq->events);
	*fid = &eq->fid;
	return 0;
}
