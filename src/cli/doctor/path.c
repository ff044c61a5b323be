/*
 * Testing the path to another host. Whatever speaks RoCE there answers a request for a connection,
 * if only to refuse it. A doctor that listens there also echoes packets of the full size.
 */
#include <adverb/cm.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/loss.h"
#include "cli/message.h"

#define GREETING "adverb-doctor/2"
#define ROUND_TRIPS 20
#define TCP_PROBE_MS 2500 /* long enough for a second SYN */
#define FULL_BYTES 4096U /* the largest MTU */

struct rig {
	struct adv_device *device;
	struct adv_engine *engine;
	struct adv_qp *qp;
};

/* iWARP runs over TCP, which hides loss, and has no datagrams to count it with. */
static bool is_iwarp(const struct rig *rig)
{
	return adv_device_query(rig->device)->context->device->transport_type ==
	       IBV_TRANSPORT_IWARP;
}

static void close_rig(struct rig *rig)
{
	adv_engine_destroy(rig->engine);
	adv_device_close(rig->device);
}

static bool open_rig(struct rig *rig, const char *host)
{
	int error = adv_device_open(ADV_OPTIONS(adv_device_options, .host = host), &rig->device);

	if (!error)
		error = adv_engine_create(ADV_OPTIONS(adv_engine_options, .device = rig->device),
					  &rig->engine);
	if (!error)
		error = adv_qp_create(rig->engine, NULL, &rig->qp);
	if (error) {
		doctor_says("route", HEALTH_FAILED, cli_format("%s", adv_last_error()), NULL,
			    error == -ENXIO ? "check the name, or give an address"
					    : "see `ip route get ADDRESS`, and the devices above");
		return false;
	}

	const struct adv_device_info *device = adv_device_query(rig->device);

	doctor_says("route", HEALTH_OK,
		    cli_format("by %s port %u, GID index %u, MTU %u", device->name, device->port,
			       device->gid_index, device->mtu_bytes),
		    NULL, NULL);
	return true;
}

/* Whether the host's kernel says that nothing has UDP port 4791 there. */
static bool port_is_closed(const char *host)
{
	struct addrinfo *found;

	if (getaddrinfo(host, "4791", &(struct addrinfo){ .ai_socktype = SOCK_DGRAM }, &found))
		return false;

	struct pollfd probe = { socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), POLLIN, 0 };
	bool connected = probe.fd >= 0 && !connect(probe.fd, found->ai_addr, found->ai_addrlen);
	bool closed = false;

	/* A host says so about once a second, and may just have said it to the device. */
	for (int tries = 0; connected && !closed && tries < 2; tries++)
		closed = !send(probe.fd, "", 0, 0) && poll(&probe, 1, 1100) == 1 &&
			 recv(probe.fd, NULL, 0, MSG_DONTWAIT) < 0 && errno == ECONNREFUSED;
	if (probe.fd >= 0)
		close(probe.fd);
	freeaddrinfo(found);
	return closed;
}

/* A refusal is as good as a connection, since a process listens only on a port or two of them. */
static void examine_tcp_ports(const char *host, uint64_t timeout_ns)
{
	struct addrinfo *found;

	if (getaddrinfo(host, "65535", &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found))
		return;

	struct pollfd probe = {
		socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), POLLOUT, 0
	};
	int error = connect(probe.fd, found->ai_addr, found->ai_addrlen) ? errno : 0;

	if (error == EINPROGRESS &&
	    poll(&probe, 1, (int)min_u64(timeout_ns / NS_PER_MS, TCP_PROBE_MS)) == 1)
		getsockopt(probe.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (!error || error == ECONNREFUSED)
		doctor_says("tcp-ports", HEALTH_OK,
			    cli_format("%s answers on TCP port 65535", host), NULL, NULL);
	else
		doctor_says("tcp-ports", HEALTH_WARNING,
			    cli_format("%s does not answer on TCP port 65535", host),
			    "adv0 does not reach it, and the other software devices take the "
			    "slower RoCEv2",
			    "open TCP ports 61441 to 65535 both ways, unless that host has a card");
	close(probe.fd);
	freeaddrinfo(found);
}

static void explain_failed_dial(const struct rig *rig, int error, const char *host, uint16_t port)
{
	const char *listen_there = "run `adverb doctor --listen ITS-ADDRESS` there, and try again";

	if (is_iwarp(rig))
		doctor_says("path", HEALTH_FAILED,
			    cli_format("no doctor answers iWARP on TCP port %u of %s: %s", port,
				       host,
				       error == -ECONNABORTED ? "something else does"
							      : adv_last_error()),
			    NULL, listen_there);
	else if (error == -ECONNREFUSED || error == -ECONNABORTED)
		doctor_says("path", HEALTH_OK,
			    cli_format("%s answers RoCE, so small packets pass both ways", host),
			    "large packets are not tested", listen_there);
	else if (error != -EHOSTUNREACH && error != -ETIMEDOUT)
		doctor_says("path", HEALTH_FAILED, cli_format("%s", adv_last_error()), NULL, NULL);
	else if (port_is_closed(host))
		doctor_says("path", HEALTH_FAILED,
			    cli_format("%s is reached, and has UDP port 4791 closed", host),
			    "no RoCE program is running there, or its firewall rejects the port",
			    listen_there);
	else
		doctor_says("path", HEALTH_FAILED, cli_format("%s does not answer", host),
			    "connections time out, and requests end with RETRY_EXC_ERR",
			    "open UDP port 4791 both ways, and between software devices TCP ports "
			    "61441 to 65535; then run `adverb doctor --listen ITS-ADDRESS` there");
}

/* Gives the shortest round trip. */
static int echo(struct adv_qp *qp, uint32_t bytes, uint64_t timeout_ns, uint64_t *best_ns)
{
	static const char message[FULL_BYTES];

	*best_ns = UINT64_MAX;
	for (int i = 0; i < ROUND_TRIPS; i++) {
		const struct adv_message *reply;
		uint64_t start_ns = clock_now_ns();
		int error = adv_send(qp, message, bytes, 0);

		if (error || (error = adv_receive(qp, &reply, timeout_ns)))
			return error;
		adv_buffer_release(reply->buffer);

		uint64_t took_ns = clock_now_ns() - start_ns;

		*best_ns = took_ns < *best_ns ? took_ns : *best_ns;
	}
	return 0;
}

static void examine_connection(const struct rig *rig, const char *host, uint64_t timeout_ns)
{
	struct adv_qp *qp = rig->qp;
	uint32_t mtu_bytes = adv_qp_query(qp)->mtu_bytes;
	uint64_t best_ns;

	if (echo(qp, 8, timeout_ns, &best_ns)) {
		doctor_says("path", HEALTH_FAILED,
			    cli_format("connected, and then: %s", adv_last_error()), NULL, NULL);
		return;
	}
	doctor_says("path", HEALTH_OK,
		    cli_format("connected to %s; a round trip takes %.1f us", host,
			       (double)best_ns / NS_PER_US),
		    NULL, NULL);
	if (echo(qp, FULL_BYTES, timeout_ns, &best_ns)) {
		doctor_says(
			"path-mtu", HEALTH_FAILED,
			cli_format("packets with %u bytes of payload get no echo", mtu_bytes),
			"small messages work, and large ones end with RETRY_EXC_ERR",
			"lower the MTU of both hosts' interfaces to that of the narrowest link");
		return;
	}
	doctor_says("path-mtu", HEALTH_OK,
		    cli_format("packets with %u bytes of payload pass both ways", mtu_bytes), NULL,
		    NULL);
	if (is_iwarp(rig))
		doctor_says("loss", HEALTH_OK,
			    cli_format("not counted, since iWARP has no datagrams"), NULL, NULL);
	else
		examine_loss(rig->engine, qp, timeout_ns);
}

static bool is_a_doctor(const struct adv_party *party)
{
	return party->length >= sizeof(GREETING) &&
	       !memcmp(party->data, GREETING, sizeof(GREETING));
}

void examine_path(const char *host, uint16_t port, uint64_t timeout_ns)
{
	struct rig rig = { 0 };

	if (open_rig(&rig, host)) {
		int error = adv_qp_dial(rig.qp, host, port,
					ADV_OPTIONS(adv_handshake_options, .data = GREETING,
						    .length = sizeof(GREETING),
						    .timeout_ns = timeout_ns));

		if (error || !is_a_doctor(adv_qp_party(rig.qp)))
			explain_failed_dial(&rig, error ?: -ECONNABORTED, host, port);
		else
			examine_connection(&rig, host, timeout_ns);
		if (!strncmp(adv_device_query(rig.device)->name, "adv_", strlen("adv_")))
			examine_tcp_ports(host, timeout_ns);
	}
	close_rig(&rig);
}

/* Others are turned away, within the same time. */
static int await_doctor(struct adv_listener *listener, struct adv_party **caller,
			uint64_t timeout_ns)
{
	for (uint64_t end_ns = clock_now_ns() + timeout_ns, now_ns;
	     (now_ns = clock_now_ns()) < end_ns;) {
		int error = adv_listener_wait(listener, caller, end_ns - now_ns);

		if (error || is_a_doctor(*caller))
			return error;
		adv_reject(*caller, NULL, 0);
	}
	return -ETIMEDOUT;
}

/* Returns 0 if the test ran to its end. */
static int serve_echoes(const struct rig *rig, uint64_t timeout_ns)
{
	struct adv_qp *qp = rig->qp;
	const struct adv_message *message;
	int error = 0;

	for (int i = 0; i < 2 * ROUND_TRIPS && !error; i++) {
		if ((error = adv_receive(qp, &message, timeout_ns)))
			break;
		error = adv_send(qp, message->data, message->length, 0);
		adv_buffer_release(message->buffer);
	}
	if (!error && !is_iwarp(rig))
		error = answer_loss(rig->engine, qp, timeout_ns);
	/* The last echo must arrive before the QP goes. */
	if (!error && !adv_receive(qp, &message, timeout_ns))
		adv_buffer_release(message->buffer);
	return error;
}

void answer_examination(const char *address, uint16_t port, uint64_t timeout_ns)
{
	struct adv_listener *listener = NULL;
	struct adv_party *caller;
	struct rig rig = { 0 };

	if (!open_rig(&rig, address)) {
		close_rig(&rig);
		return;
	}

	int error = adv_listen(rig.engine,
			       ADV_OPTIONS(adv_listener_options, .host = address, .port = port),
			       &listener);

	if (!error) {
		fprintf(stderr,
			"adverb: waiting for `adverb doctor` on the other host to name this one\n");
		error = await_doctor(listener, &caller, timeout_ns);
	}
	if (!error)
		error = adv_qp_accept(rig.qp, caller,
				      ADV_OPTIONS(adv_handshake_options, .data = GREETING,
						  .length = sizeof(GREETING)));
	if (!error)
		error = serve_echoes(&rig, timeout_ns);
	if (!error)
		doctor_says("path", HEALTH_OK,
			    cli_format("echoed the test of %s", adv_qp_party(rig.qp)->host), NULL,
			    NULL);
	else
		doctor_says("path", HEALTH_FAILED,
			    cli_format("%s", error == -ETIMEDOUT
						     ? "the other host's test did not come in time"
						     : adv_last_error()),
			    NULL, NULL);
	adv_listener_close(listener);
	close_rig(&rig);
}
