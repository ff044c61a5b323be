/* A rail is a device with its pools. A server on every address has one for each that is called. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "checkpoint/server/server.h"
#include "common/error.h"

#define MESSAGES 384
#define MESSAGES_MIN 24

static void rail_close(struct rail *rail)
{
	fabric_close(&rail->fabric);
	free(rail);
}

static int make_srq(struct rail *rail)
{
	const struct ibv_device_attr *limits = adv_device_query(rail->fabric.device)->limits;

	/* The rest are for replies that are too long to go inline. */
	rail->receives = rail->fabric.message_count * 2 / 3;
	if (!limits->max_srq)
		return 0;
	return adv_srq_create(
		rail->fabric.engine,
		ADV_OPTIONS(adv_srq_options, .name = "requests",
			    .depth = min_u32(rail->receives, (uint32_t)limits->max_srq_wr)),
		&rail->srq);
}

int rail_open(struct adv_server *server, const char *device, const char *host)
{
	struct rail *rail = calloc(1, sizeof(*rail)), **last = &server->rails;
	int error;

	if (!rail)
		return fail_no_memory();
	list_init(&rail->hungry);
	error = fabric_open(&rail->fabric,
			    &(struct fabric_plan){ .device = device,
						   .host = host,
						   .messages = MESSAGES,
						   .messages_min = MESSAGES_MIN,
						   .pool_bytes = server->options.pool_bytes })
			?: make_srq(rail);
	if (!error && epoll_ctl(server->epoll, EPOLL_CTL_ADD, rail->fabric.engine_fd,
				&(struct epoll_event){ EPOLLIN, { .ptr = rail } }))
		error = fail_errno("cannot watch the device");
	if (error) {
		rail_close(rail);
		return error;
	}
	while (*last)
		last = &(*last)->next;
	*last = rail;
	return 0;
}

static struct rail *find_rail(const struct adv_server *server, union ibv_gid gid)
{
	struct rail *rail = server->rails;

	while (rail && memcmp(&adv_device_query(rail->fabric.device)->gid, &gid, sizeof(gid)) != 0)
		rail = rail->next;
	return rail;
}

/* A network without RDMA may still lead to the first rail. */
struct rail *rail_for(struct adv_server *server, int socket)
{
	union ip_address own = ip_own_address(socket);
	char host[IP_TEXT_BYTES];
	struct adv_device *device;
	union ibv_gid gid;

	if (!server->follows_callers || ip_is_loopback(&own) ||
	    adv_device_open(ADV_OPTIONS(adv_device_options, .host = ip_text(&own, host)), &device))
		return server->rails;
	gid = adv_device_query(device)->gid;
	adv_device_close(device);
	if (!find_rail(server, gid) && rail_open(server, NULL, host))
		catalog_notice(&server->home.catalog, "cannot serve %s by its own device: %s", host,
			       adv_last_error());
	return find_rail(server, gid) ?: server->rails;
}

void rails_close(struct adv_server *server)
{
	for (struct rail *rail; (rail = server->rails); rail_close(rail))
		server->rails = rail->next;
}
