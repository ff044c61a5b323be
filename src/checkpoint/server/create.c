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

static int settle_options(struct adv_server_options *options,
			  const struct adv_server_options *given)
{
	int error;

	if ((error = options_copy(options, sizeof(*options), given)) ||
	    (error = key_settle(options->flags & ~ADV_SERVER_ANY_PATH, &options->key_file)) ||
	    (error = option_settle(&options->threads, "threads", 8, 256)) ||
	    (error = option_settle(&options->clients, "clients", 0, CLIENTS_MAX)))
		return error;
	options->pool_bytes = options->pool_bytes ?: DEFAULT_POOL_BYTES;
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
	server->follows_callers =
		!server->options.device && (!strcmp(host, "0.0.0.0") || !strcmp(host, "::"));
	server->options.key_file = server->options.key_file ?: key_find_default();
	if (!server->options.key_file)
		return fail(-EACCES,
			    "to listen on %s the server needs a key: make one with `adverb "
			    "keygen`, or give one with --key",
			    host);
	return 0;
}

static int count_clients(struct adv_server *server, const struct rail *rail)
{
	const struct ibv_device_attr *limits = adv_device_query(rail->fabric.device)->limits;
	uint32_t most = (uint32_t)limits->max_qp / LANES_MAX;

	if (!rail->srq)
		most = min_u32(most, rail->receives / OWN_RECEIVES);
	if (option_settle(&server->options.clients, "clients", DEFAULT_CLIENTS, most))
		return fail(-EINVAL, "on this device, %s", adv_last_error());
	server->info.clients = server->options.clients;
	return 0;
}

static int start_rdma(struct adv_server *server, const char *host)
{
	int error = rail_open(server, server->options.device, *host ? host : NULL);

	if (error)
		return error;
	server->info.device = adv_device_query(server->rails->fabric.device)->name;
	server->info.pool_bytes = (uint64_t)server->rails->fabric.chunk_count * BLOCK_BYTES;
	return count_clients(server, server->rails);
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
	    (error = key_load(server->options.key_file, &server->key)))
		return error;
	server->has_key = server->options.key_file;
	if ((server->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
	    (server->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
	    watch(server, &server->wake_fd) || watch(server, &server->listener))
		return fail_errno("cannot set the server up");
	return start_rdma(server, host) ?: home_open(&server->home, &server->options);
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
	rails_close(server);
	home_close(&server->home);
	sodium_memzero(&server->key, sizeof(server->key));
	free(server);
}
