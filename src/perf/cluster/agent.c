/*
 * Keeps a server for the run, and plays the client when it is told to. Each job has a child of its
 * own, so that this process is never held up by a device, and ends them all with itself.
 */
#include "perf/cluster/agent.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf/client.h"
#include "perf/cluster/messages.h"
#include "perf/error.h"
#include "perf/server.h"

#define PULSE_NS NS_PER_S
#define IDLE_PULSE_MS 10000

/* In one write, on a line of its own whatever a login has printed. */
static void say(json_t *message)
{
	char *text = json_dumps(message, JSON_COMPACT);

	if (!text || dprintf(STDOUT_FILENO, "\n%s\n", text) < 0)
		_exit(EXIT_FAILURE);
	free(text);
	json_decref(message);
}

static bool is_routable(const union ip_address *address)
{
	const struct in6_addr *v6 = &address->v6.sin6_addr;

	return !ip_is_loopback(address) &&
	       (ip_is_v4(address) || !(IN6_IS_ADDR_LINKLOCAL(v6) || IN6_IS_ADDR_UNSPECIFIED(v6)));
}

static void add_port(struct cluster_hello *hello, const struct adv_device_info *info)
{
	struct cluster_port *port = &hello->ports[hello->port_count];
	union ip_address address = perf_address_of(info->gid.raw);
	struct perf_place place;

	*port = (struct cluster_port){ 0 };
	perf_copy_as_text(place.device, sizeof(place.device), info->name, SIZE_MAX);
	port->is_software = perf_is_software(&place);
	snprintf(port->id, sizeof(port->id), "%.58s:%u", place.device, (uint8_t)info->port);
	if (info->port_attributes->link_layer == IBV_LINK_LAYER_ETHERNET && is_routable(&address))
		ip_text(&address, port->address);
	hello->port_count += *port->address || !port->is_software;
}

static void add_ports(struct cluster_hello *hello, const char *name)
{
	for (uint32_t port = 1; port <= UINT8_MAX && hello->port_count < CLUSTER_PORTS_MAX;
	     port++) {
		struct adv_device *device;
		int error = adv_device_open(
			ADV_OPTIONS(adv_device_options, .name = name, .port = port), &device);

		if (error == -ENETDOWN)
			continue;
		if (error)
			return;
		add_port(hello, adv_device_query(device));
		adv_device_close(device);
	}
}

static void greet(void *context)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct cluster_hello *hello = context;
	char address[PERF_NAME_BYTES] = "";
	struct perf_host host;

	perf_describe_host(&host);
	memcpy(hello->node, host.node, sizeof(hello->node));
	/* A name in the list may mean something to ssh alone. */
	sscanf(getenv("SSH_CONNECTION") ?: "", "%*s %*s %63s", address);
	if (!strchr(address, '%'))
		perf_copy_as_text(hello->address, sizeof(hello->address), address, SIZE_MAX);
	for (size_t i = 0; devices && devices[i]; i++)
		add_ports(hello, ibv_get_device_name(devices[i]));
	if (devices)
		ibv_free_device_list(devices);
	say(cluster_encode_hello(hello));
}

static void pulse(void *context, const struct perf_progress *progress)
{
	uint64_t *due_ns = context;

	(void)progress;
	if (clock_now_ns() < *due_ns)
		return;
	*due_ns = clock_now_ns() + PULSE_NS;
	say(cluster_encode_pulse());
}

static void measure(void *context)
{
	static struct perf_result result;
	const struct cluster_order *order = context;
	uint64_t due_ns = clock_now_ns() + PULSE_NS;
	const struct perf_client client = { .host = order->server,
					    .port = order->port,
					    .secret = order->secret,
					    .wait_ns = order->parameters->timeout_ns,
					    .on_progress = pulse,
					    .context = &due_ns };
	struct cluster_answer answer = { .retransmissions = -1 };
	struct perf_figures figures;

	if (perf_run_client(&client, order->test, order->parameters, &result)) {
		perf_describe_failure(&result, answer.error, sizeof(answer.error));
	} else {
		perf_judge(&result, &order->demands);
		perf_compute_figures(result.test, result.tallies, &figures);
		answer.value = figures.main / (result.test->figure == PERF_LATENCY ? 1e3 : 1);
		answer.retransmissions =
			figures.knows_retransmissions ? (int64_t)figures.retransmissions : -1;
		answer.misses_demand = *result.unmet;
		answer.message_bytes = result.message_bytes;
	}
	say(cluster_encode_answer(&answer));
}

static void serve(void *context)
{
	perf_run_server(context);
}

static pid_t start_child(void (*job)(void *context), void *context)
{
	pid_t parent = getpid(), child = fork();

	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() == parent)
		job(context);
	exit(EXIT_SUCCESS);
}

/* An order may come while the child is still closing its device; only the input's end ends it. */
static int run_child(void (*job)(void *context), void *context)
{
	struct pollfd watches[] = { { .events = POLLIN }, { STDIN_FILENO, POLLRDHUP, 0 } };
	int ends[2], status = 0;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) || (child = start_child(job, context)) < 0)
		return fail_errno("cannot start a process");
	close(ends[1]);
	watches[0].fd = ends[0];
	while (poll(watches, ARRAY_SIZE(watches), -1) < 0 && errno == EINTR)
		;
	close(ends[0]);
	if (!watches[0].revents)
		return fail(-EPIPE, "the coordinator has gone");
	waitpid(child, &status, 0);
	if (WIFSIGNALED(status))
		return fail(-ECANCELED, "its process was ended by signal %d (%s)", WTERMSIG(status),
			    strsignal(WTERMSIG(status)));
	return 0;
}

static int start_server(struct cluster_hello *hello)
{
	struct perf_server_options server = {
		.port = hello->port,
		.patience_ns = PERF_SERVER_PATIENCE_MAX_NS,
		.limits = { .memory_bytes = perf_host_memory_bytes() / 2,
			    .ignores_quit = true,
			    .secret = hello->secret },
	};
	uint64_t secret[2];
	int error;

	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
		return fail_errno("cannot get a random number");
	snprintf(hello->secret, sizeof(hello->secret), "%016" PRIx64 "%016" PRIx64, secret[0],
		 secret[1]);
	if ((error = perf_listen(&server)) == -EADDRINUSE) {
		server.port = 0;
		error = perf_listen(&server);
	}
	if (error)
		return error;
	hello->port = server.port;
	error = start_child(serve, &server) < 0 ? fail_errno("cannot start a process") : 0;
	close(server.listener);
	return error;
}

/*
 * A launcher notices a connection that was cut only when it has something to send. No order comes
 * before the last one was answered, so none can wait unseen in the stream's buffer.
 */
static bool await_order(char line[CLUSTER_LINE_BYTES])
{
	while (!poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, IDLE_PULSE_MS))
		say(cluster_encode_pulse());
	return fgets(line, CLUSTER_LINE_BYTES, stdin);
}

int cluster_run_agent(uint16_t port)
{
	struct cluster_hello hello = { .port = port };
	char line[CLUSTER_LINE_BYTES];
	struct cluster_order order;
	int error;

	signal(SIGCHLD, SIG_DFL);
	error = start_server(&hello) ?: run_child(greet, &hello);
	while (!error && await_order(line))
		error = cluster_decode_order(line, &order) ?: run_child(measure, &order);
	return error;
}
