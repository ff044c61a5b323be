/* Listeners, and the callers that wait for an answer. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "common/options.h"
#include "common/qp_states.h"
#include "engine/cm.h"
#include "engine/engine.h"
#include "engine/status.h"
#include "engine/wait.h"

#define BACKLOG_MAX 1024

struct adv_listener {
	struct cm_owner owner;
	struct adv_engine *engine;
	struct rdma_cm_id *id;
	struct adv_listener_options options;
	struct list waiting, handed_out; /* callers */
	uint32_t caller_count;
	bool awaited, closed; /* a handler may close it during adv_listener_wait() */
	struct list node;
};

void listener_forget(struct connection *caller)
{
	list_remove(&caller->node);
	caller->listener->caller_count--;
}

void adv_reject(struct adv_party *party, const void *data, uint32_t length)
{
	struct connection *caller = container_of(party, struct connection, party);

	rdma_reject(caller->id, data, (uint8_t)(data ? min_u32(length, ADV_REJECT_DATA_MAX) : 0));
	listener_forget(caller);
	connection_free(caller);
}

static void take_request(struct adv_listener *listener, const struct rdma_cm_event *event)
{
	const struct adv_listener_options *options = &listener->options;
	struct connection *caller =
		listener->caller_count < options->backlog ? connection_create() : NULL;

	if (!caller) {
		rdma_reject(event->id, NULL, 0);
		rdma_destroy_id(event->id);
		return;
	}
	caller->id = event->id;
	caller->id->context = &caller->owner;
	caller->terms = event->param.conn;
	caller->listener = listener;
	connection_note_addresses(caller);
	connection_note_data(caller, event, ADV_DIAL_DATA_MAX);
	listener->caller_count++;
	list_append(options->on_caller ? &listener->handed_out : &listener->waiting, &caller->node);
	if (options->on_caller)
		options->on_caller(options->context, &caller->party);
}

static void take_event(struct cm_owner *owner, const struct rdma_cm_event *event)
{
	struct adv_listener *listener = container_of(owner, struct adv_listener, owner);

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		take_request(listener, event);
	else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
		engine_fail(listener->engine,
			    fail(-ENODEV, "the device of the listener on port %u was removed",
				 adv_listener_port(listener)));
}

/* librdmacm says EADDRNOTAVAIL also when a wildcard meets a port that is taken. */
static int fail_to_bind(const char *host, uint32_t port, bool wildcard)
{
	if (errno == EADDRINUSE || (errno == EADDRNOTAVAIL && wildcard))
		return fail(-EADDRINUSE, "port %u of %s is in use; choose another, or 0 for any",
			    port, host);
	return fail_errno("cannot listen on %s port %u (the address must be one that "
			  "`adverb devices` shows, and a port below 1024 needs privilege)",
			  host, port);
}

static int bind_to(struct rdma_cm_id *id, const char *host, uint32_t port)
{
	struct addrinfo *addresses, *address;
	int error = host_resolve(host, (uint16_t)port, &addresses);

	if (error)
		return error;
	/* Another address of the name would hide a port that is taken from its clients. */
	address = addresses;
	do
		error = rdma_bind_addr(id, address->ai_addr)
				? fail_to_bind(host, port, host_is_wildcard(address->ai_addr))
				: 0;
	while (error && error != -EADDRINUSE && (address = address->ai_next));
	freeaddrinfo(addresses);
	return error;
}

static int start(struct adv_listener *listener)
{
	const struct adv_listener_options *options = &listener->options;
	const struct adv_device *device = listener->engine->device;
	char own_host[HOST_TEXT_BYTES];
	union ip_address own;
	int error;

	if (!options->host) {
		if (!host_of_device(device, &own))
			return fail(-EADDRNOTAVAIL,
				    "%s has no IP address; name a `host` for the listener "
				    "and for its device",
				    device->info.name);
		host_describe(&own.any, own_host);
	}
	if ((error = cm_create_id(listener->engine, &listener->owner, &listener->id)) ||
	    (error = bind_to(listener->id, options->host ?: own_host, options->port)))
		return error;
	if (rdma_listen(listener->id, (int)options->backlog))
		return fail_errno("cannot listen on port %u%s", adv_listener_port(listener),
				  wire_causes(errno));
	return 0;
}

int adv_listen(struct adv_engine *engine, const struct adv_listener_options *given,
	       struct adv_listener **result)
{
	struct adv_listener_options options;
	struct adv_listener *listener;
	int error;

	if ((error = options_copy(&options, sizeof(options), given)) ||
	    (error = option_settle(&options.port, "port", 0, UINT16_MAX)) ||
	    (error = option_settle(&options.backlog, "backlog", 128, BACKLOG_MAX)))
		return error;
	listener = malloc(sizeof(*listener));
	if (!listener)
		return fail_no_memory();
	*listener = (struct adv_listener){ .owner = { take_event },
					   .engine = engine,
					   .options = options };
	list_init(&listener->waiting);
	list_init(&listener->handed_out);
	list_append(&engine->cm.listeners, &listener->node);
	error = start(listener);
	if (error)
		adv_listener_close(listener);
	else
		*result = listener;
	return error;
}

uint16_t adv_listener_port(const struct adv_listener *listener)
{
	return ntohs(rdma_get_src_port(listener->id));
}

static void reject_all(struct list *callers)
{
	list_for_each(node, callers)
		adv_reject(&container_of(node, struct connection, node)->party, NULL, 0);
}

void adv_listener_close(struct adv_listener *listener)
{
	if (!listener)
		return;
	reject_all(&listener->waiting);
	reject_all(&listener->handed_out);
	if (listener->id)
		rdma_destroy_id(listener->id);
	list_remove(&listener->node);
	listener->closed = true;
	if (!listener->awaited)
		free(listener);
}

void listeners_close(struct cm *cm)
{
	list_for_each(node, &cm->listeners)
		adv_listener_close(container_of(node, struct adv_listener, node));
}

static bool has_news(const void *subject)
{
	const struct adv_listener *listener = subject;

	return listener->closed || !list_empty(&listener->waiting);
}

int adv_listener_wait(struct adv_listener *listener, struct adv_party **party, uint64_t timeout_ns)
{
	struct connection *caller;
	int error;

	if ((error = engine_refuse_handler(listener->engine)) ||
	    (error = timeout_check(timeout_ns)))
		return error;
	if (listener->options.on_caller)
		return fail(-EINVAL, "adv_listener_wait() is for a listener without on_caller");
	listener->awaited = true;
	error = engine_wait_for(listener->engine, timeout_ns, has_news, listener);
	listener->awaited = false;
	if (listener->closed) {
		free(listener);
		return fail(-ECANCELED, "a handler closed the listener");
	}
	if (error == -ETIMEDOUT)
		return fail(error, "nobody called port %u in time", adv_listener_port(listener));
	if (error)
		return error;
	caller = container_of(listener->waiting.next, struct connection, node);
	list_remove(&caller->node);
	list_append(&listener->handed_out, &caller->node);
	*party = &caller->party;
	return 0;
}

int adv_qp_accept(struct adv_qp *qp, struct adv_party *party,
		  const struct adv_handshake_options *options)
{
	struct connection *caller = container_of(party, struct connection, party);
	int error = connection_adopt(caller, qp, options);

	if (error) {
		adv_reject(party, NULL, 0);
		return error;
	}
	listener_forget(caller);
	return connection_accept(caller);
}
