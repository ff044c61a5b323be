/* Sets a server up, and takes it down. */
#include <sodium.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "checkpoint/format/names.h"
#include "checkpoint/server/server.h"
#include "checkpoint/store/files.h"
#include "common/options.h"

#define DEFAULT_POOL_BYTES (32 * MIB)
#define DEFAULT_CLIENTS 1024
#define CLIENTS_MAX 65536
#define MESSAGES 384
#define MESSAGES_MIN 24

static int settle_options(struct adv_server_options *options,
			  const struct adv_server_options *given)
{
	int error;

	if ((error = options_copy(options, sizeof(*options), given)) ||
	    (error = key_settle(options->flags & ~ADV_SERVER_ANY_PATH, &options->key_file)) ||
	    (error = option_settle(&options->threads, "threads", 8, 256)) ||
	    (error = option_settle(&options->clients, "clients", 0, CLIENTS_MAX)))
		return error;
	if (options->flags & ADV_SERVER_ANY_PATH)
		return options->key_file && !options->directory && !options->memory_bytes
			       ? 0
			       : fail(-EINVAL, "a server of any path needs a key, and takes no "
					       "directory or memory");
	return options->directory ? 0 : fail(-EINVAL, "a server needs a directory");
}

/* Leaves `host` empty for loopback, where any device will do and no network port need open. */
static int start_listening(struct adv_server *server, char host[IP_TEXT_BYTES])
{
	struct host_port address;
	union ip_address own;
	int error = host_port_parse(server->options.listen, &address);

	if (error)
		return error;
	server->listener = adv_socket_listen(address.host, &address.port);
	if (server->listener < 0)
		return server->listener;
	own = ip_own_address(server->listener);
	tcp_name(&own, server->address);
	if (ip_is_loopback(&own))
		return 0;
	ip_text(&own, host);
	server->options.key_file = server->options.key_file ?: key_find_default();
	if (!server->options.key_file)
		return fail(-EACCES,
			    "to listen on %s the server needs a key: make one with `adverb "
			    "keygen`, or give one with --key",
			    host);
	return 0;
}

static int count_clients(struct adv_server *server, uint32_t receives)
{
	const struct ibv_device_attr *limits = adv_device_query(server->fabric.device)->limits;
	uint32_t entries = LANES_MAX * (LANE_DEPTH + 2) + OWN_RECEIVES;
	uint32_t most = min_u32((uint32_t)limits->max_qp / LANES_MAX,
				((uint32_t)limits->max_cqe - receives) / entries);

	if (!server->srq)
		most = min_u32(most, receives / OWN_RECEIVES);
	if (option_settle(&server->options.clients, "clients", DEFAULT_CLIENTS, most))
		return fail(-EINVAL, "on this device, %s", adv_last_error());
	server->info.clients = server->options.clients;
	return 0;
}

static int start_rdma(struct adv_server *server, const char *host)
{
	struct fabric *fabric = &server->fabric;
	const struct adv_device_info *device;
	uint32_t receives;
	int error = fabric_open(
		fabric, &(struct fabric_plan){
				.device = server->options.device,
				.host = *host ? host : NULL,
				.messages = MESSAGES,
				.messages_min = MESSAGES_MIN,
				.pool_bytes = server->options.pool_bytes ?: DEFAULT_POOL_BYTES,
			});

	if (error)
		return error;
	device = adv_device_query(fabric->device);
	server->info.device = device->name;
	server->info.pool_bytes = (uint64_t)fabric->chunk_count * BLOCK_BYTES;
	/* The rest are for replies that are too long to go inline. */
	receives = fabric->message_count * 2 / 3;
	if (device->limits->max_srq)
		error = adv_srq_create(
			fabric->engine,
			ADV_OPTIONS(
				adv_srq_options, .name = "requests",
				.depth = min_u32(receives, (uint32_t)device->limits->max_srq_wr)),
			&server->srq);
	return error ?: count_clients(server, receives);
}

static int watch(struct adv_server *server, int *fd)
{
	return epoll_ctl(server->epoll, EPOLL_CTL_ADD, *fd,
			 &(struct epoll_event){ EPOLLIN, { .ptr = fd } });
}

static int start(struct adv_server *server)
{
	char host[IP_TEXT_BYTES] = "";
	int error;

	if ((error = start_listening(server, host)) ||
	    (error = key_load(server->options.key_file, &server->key)) ||
	    (error = start_rdma(server, host)) ||
	    (error = home_open(&server->home, &server->options)))
		return error;
	server->has_key = server->options.key_file;
	if ((server->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
	    (server->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
	    watch(server, &server->wake_fd) || watch(server, &server->listener) ||
	    watch(server, &server->fabric.engine_fd))
		return fail_errno("cannot set the server up");
	return 0;
}

int adv_server_create(const struct adv_server_options *given, struct adv_server **result)
{
	struct adv_server *server = calloc(1, sizeof(*server));
	int error;

	if (!server)
		return fail_no_memory();
	server->listener = server->epoll = server->wake_fd = -1;
	server->home.root = server->home.states = server->home.lock = server->home.catalog.root =
		-1;
	server->info.address = server->address;
	list_init(&server->newcomers);
	list_init(&server->clients);
	list_init(&server->leavers);
	list_init(&server->hungry);
	error = settle_options(&server->options, given) ?: start(server);
	if (error)
		adv_server_destroy(server);
	else
		*result = server;
	return error;
}

const struct adv_server_info *adv_server_query(const struct adv_server *server)
{
	return &server->info;
}

void adv_server_destroy(struct adv_server *server)
{
	if (!server)
		return;
	close_if_open(server->listener);
	close_if_open(server->wake_fd);
	close_if_open(server->epoll);
	fabric_close(&server->fabric);
	home_close(&server->home);
	sodium_memzero(&server->key, sizeof(server->key));
	free(server);
}
