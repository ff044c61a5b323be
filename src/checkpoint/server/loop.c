/* The server's thread: sockets, the engine, finished work, deadlines, and the way to a stop. */
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "checkpoint/server/server.h"
#include "common/error.h"

#define EVENTS_MAX 64
#define TICK_NS (250 * NS_PER_MS)
#define GREETING_NS (60 * NS_PER_S)
#define SWEEP_NS (3600 * NS_PER_S)
#define DRAIN_NS (30 * NS_PER_S)
/* A copy has no file open for a moment between two. */
#define DRAIN_IDLE_NS NS_PER_S

struct loop {
	struct adv_server *server;
	uint64_t start_ns, tick_ns, sweep_ns;
	uint64_t drained_ns; /* 0 until it is told to stop */
	bool is_paused; /* it accepts nobody until the next tick */
	int error;
	char error_text[ERROR_TEXT_BYTES];
};

void adv_server_stop(struct adv_server *server)
{
	int saved_errno = errno;

	server->stops++;
	eventfd_write(server->wake_fd, 1);
	errno = saved_errno;
}

static void set_paused(struct loop *loop, bool paused)
{
	struct adv_server *server = loop->server;

	loop->is_paused = paused;
	epoll_ctl(server->epoll, EPOLL_CTL_MOD, server->listener,
		  &(struct epoll_event){ paused ? 0 : EPOLLIN, { .ptr = &server->listener } });
}

static void accept_one(struct loop *loop)
{
	struct adv_server *server = loop->server;
	int socket = adv_socket_accept(server->listener, 0);

	if (socket >= 0) {
		client_arrive(server, socket);
	} else if (socket != -ETIMEDOUT) {
		catalog_notice(&server->home.catalog, "%s", adv_last_error());
		set_paused(loop, true);
	}
}

static void tidy(struct work *work)
{
	struct adv_server *server = container_of(work, struct adv_server, tidying);

	if (server->sweep_is_due)
		home_sweep(&server->home);
	catalog_empty_trash(&server->home.catalog);
}

static void after_tidying(struct work *work)
{
	container_of(work, struct adv_server, tidying)->is_tidying = false;
}

static void start_tidying(struct loop *loop, uint64_t now_ns)
{
	struct adv_server *server = loop->server;

	if (server->is_tidying || serves_any_path(server) ||
	    (!server->home.catalog.has_trash && now_ns < loop->sweep_ns))
		return;
	server->is_tidying = true;
	server->sweep_is_due = now_ns >= loop->sweep_ns;
	if (server->sweep_is_due)
		loop->sweep_ns = now_ns + SWEEP_NS;
	server->tidying = (struct work){ .run = tidy, .after = after_tidying };
	workers_release(&server->workers, &server->tidying);
}

static void check_client(const struct loop *loop, struct client *client, uint64_t now_ns)
{
	uint64_t silent_ns = now_ns - min_u64(client->active_ns, now_ns);

	if ((client->transfer_count || !list_empty(&client->outbox)) &&
	    silent_ns > client->silence_ns)
		client_drop(client, "no data has moved for twice the client's time-out");
	else if (loop->drained_ns && now_ns >= loop->drained_ns)
		client_drop(client, "the server is stopping");
	else if (loop->drained_ns && silent_ns > DRAIN_IDLE_NS && !client->job_count &&
		 !session_is_busy(&client->session))
		client_drop(client, NULL);
}

static void tick(struct loop *loop, uint64_t now_ns)
{
	struct adv_server *server = loop->server;

	loop->tick_ns = now_ns + TICK_NS;
	if (loop->is_paused)
		set_paused(loop, false);
	list_for_each(node, &server->newcomers) {
		struct client *client = container_of(node, struct client, node);

		if (loop->drained_ns || now_ns > client->active_ns + GREETING_NS)
			client_drop(client, NULL);
	}
	list_for_each(node, &server->clients)
		check_client(loop, container_of(node, struct client, node), now_ns);
}

static void heed_stop(struct loop *loop, uint64_t now_ns)
{
	struct adv_server *server = loop->server;

	if (serves_any_path(server) && !server->client_count &&
	    (server->has_had_client || now_ns > loop->start_ns + GREETING_NS))
		server->stops = 2;
	if (!loop->drained_ns && (server->stops || loop->error)) {
		loop->drained_ns = now_ns + DRAIN_NS;
		loop->tick_ns = now_ns;
		server->home.catalog.draining = true;
		epoll_ctl(server->epoll, EPOLL_CTL_DEL, server->listener, NULL);
		shutdown(server->listener, SHUT_RDWR);
	}
	if (server->stops > 1 || loop->error)
		loop->drained_ns = loop->tick_ns = now_ns;
}

static void poll_engine(struct loop *loop, const struct rail *rail)
{
	struct adv_server *server = loop->server;
	int result = adv_engine_poll(rail->fabric.engine);

	if (result >= 0)
		return;
	/* No QP took it, so the CQ or the device has failed. */
	loop->error = result;
	snprintf(loop->error_text, sizeof(loop->error_text), "%s", adv_last_error());
	epoll_ctl(server->epoll, EPOLL_CTL_DEL, rail->fabric.engine_fd, NULL);
}

/* With no client there is no deadline, but for the next sweep. */
static int timeout_ms(const struct loop *loop)
{
	const struct adv_server *server = loop->server;
	bool is_idle = !server->client_count && !server->newcomer_count && !loop->is_paused &&
		       !serves_any_path(server);

	return (int)((is_idle ? SWEEP_NS : TICK_NS) / NS_PER_MS);
}

/* A client is freed only after the events that may name it, in workers_collect(). */
static void turn(struct loop *loop)
{
	struct adv_server *server = loop->server;
	struct epoll_event events[EVENTS_MAX];
	int count = epoll_wait(server->epoll, events, EVENTS_MAX, timeout_ms(loop));
	uint64_t now_ns;

	for (int i = 0; i < count; i++) {
		void *source = events[i].data.ptr;
		const struct rail *rail = server->rails;

		while (rail && rail != source)
			rail = rail->next;
		if (source == &server->wake_fd)
			eventfd_read(server->wake_fd, &(eventfd_t){ 0 });
		else if (source == &server->listener)
			accept_one(loop);
		else if (rail)
			poll_engine(loop, rail);
		else
			client_read_socket(source);
	}
	workers_collect(&server->workers);
	now_ns = clock_now_ns();
	heed_stop(loop, now_ns);
	if (now_ns >= loop->tick_ns)
		tick(loop, now_ns);
	for (struct rail *rail = server->rails; rail; rail = rail->next)
		jobs_share_chunks(server, rail);
	clients_see_off(server);
	start_tidying(loop, now_ns);
}

static bool has_ended(const struct loop *loop)
{
	const struct adv_server *server = loop->server;

	return loop->drained_ns && !server->newcomer_count && !server->client_count &&
	       list_empty(&server->leavers) && !server->is_tidying;
}

int adv_server_run(struct adv_server *server)
{
	struct loop loop = { .server = server, .start_ns = clock_now_ns() };
	int error;

	if (server->home.catalog.draining)
		return fail(-ESHUTDOWN, "the server has stopped; create a new one");
	error = workers_start(&server->workers, server->options.threads, server->wake_fd);
	if (!error)
		start_tidying(&loop, clock_now_ns());
	while (!error && !has_ended(&loop))
		turn(&loop);
	workers_stop(&server->workers);
	return loop.error ? fail(loop.error, "%s", loop.error_text) : error;
}
