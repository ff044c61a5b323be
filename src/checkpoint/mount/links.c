/* Keeps the mount's one connection, and makes the next when it is lost. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "checkpoint/mount/mount.h"

#define RETRY_US 100000

void mount_notice(const struct adv_mount *mount, const char *format, ...)
{
	char text[2 * ERROR_TEXT_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (mount->options.on_notice)
		mount->options.on_notice(mount->options.context, text);
}

void link_put(struct link *link)
{
	if (!link || --link->users)
		return;
	adv_store_close(link->side.store);
	free(link);
}

static int connect_once(struct adv_mount *mount)
{
	struct link *link = calloc(1, sizeof(*link));
	int error = link ? store_connect(mount->options.store, GREETING_MOUNT, &link->side.store)
			 : fail_no_memory();

	if (error) {
		free(link);
		return error;
	}
	link->users = 1;
	mount->link = link;
	if (mount->session)
		mount_notice(mount, "reconnected to %s", link->side.store->name);
	return 0;
}

int link_get(struct adv_mount *mount, struct link **link)
{
	int error = 0;

	pthread_mutex_lock(&mount->link_lock);
	if (mount->link && store_check_link(mount->link->side.store)) {
		mount_notice(mount, "%s", adv_last_error());
		mount->waits_until_ns = clock_now_ns() + mount->link->side.store->timeout_ns;
		link_put(mount->link);
		mount->link = NULL;
	}
	/* Once the server has been away for the time-out, each call tries just once. */
	while (!mount->link && (error = connect_once(mount)) && error != -EACCES &&
	       mount->session && clock_now_ns() < mount->waits_until_ns &&
	       !fuse_session_exited(mount->session))
		usleep(RETRY_US);
	*link = mount->link;
	if (*link)
		(*link)->users++;
	pthread_mutex_unlock(&mount->link_lock);
	return *link ? 0 : mount->session ? -ECONNRESET : error;
}

int link_use(struct adv_mount *mount, bool may_repeat,
	     int (*use)(const struct side *side, void *context), void *context)
{
	for (;; may_repeat = false) {
		struct link *link;
		int error = link_get(mount, &link);

		if (error)
			return error;
		error = use(&link->side, context);
		link_put(link);
		if (error != -ECONNRESET || !may_repeat)
			return error;
	}
}

struct call {
	struct request *request;
	const char *text;
	struct reply *reply;
	struct entry *entry;
};

static int make_call(const struct side *side, void *context)
{
	const struct call *call = context;

	if (call->entry) {
		entry_free(call->entry);
		return side_describe(side, call->request, call->entry, call->reply);
	}
	return call->text ? side_call_with_text(side, call->request, call->text, call->reply)
			  : side_call(side, call->request, NULL, call->reply);
}

int link_call(struct adv_mount *mount, struct request *request, const char *text,
	      struct reply *reply)
{
	return link_use(mount, false, make_call, &(struct call){ request, text, reply, NULL });
}

int link_stat(struct adv_mount *mount, const char *path, struct entry *entry, struct facts *facts)
{
	struct request request = { .op = OP_STAT, .path = path };
	struct reply reply = { 0 };
	int error;

	*entry = (struct entry){ 0 };
	error = link_use(mount, true, make_call, &(struct call){ &request, NULL, &reply, entry });
	*facts = facts_of(&reply);
	return error;
}
