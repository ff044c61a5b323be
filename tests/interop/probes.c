/*
 * What poorer cards make hard for the library: for the kernel's drivers, and for the profiles.
 * usage: probes many|close|reset|dead|arp [DEVICE]
 */
#include <adverb/endpoint.h>
#include <errno.h>
#include <string.h>
#include <time.h>

#include "../../examples/example.h"

#define GID_END_AT 23 /* in an address */

static struct adv_device *device;
static struct adv_engine *engine;

static void expect(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "not true: %s\n", what);
	exit(EXIT_FAILURE);
}

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void connect_and_greet(struct adv_qp *one, struct adv_qp *other)
{
	const struct adv_message *message;
	struct adv_address address;
	int error;

	adv_qp_address(one, &address);
	check(adv_qp_connect(other, &address));
	adv_qp_address(other, &address);
	check(adv_qp_connect(one, &address));
	while ((error = adv_send(one, "hi", 3, 0)) == -EAGAIN)
		check(adv_engine_wait(engine, TIMEOUT));
	check(error);
	check(adv_receive(other, &message, TIMEOUT));
	expect(!strcmp(message->data, "hi"), "the message is the one sent");
	check(adv_buffer_release(message->buffer));
}

/* Returns the one that received. */
static struct adv_qp *make_pair(struct adv_srq *srq, struct adv_cq *cq)
{
	const struct adv_qp_options *options = ADV_OPTIONS(
		adv_qp_options, .srq = srq, .send_cq = cq, .send_depth = 8, .receive_depth = 4);
	struct adv_qp *one, *other;

	check(adv_qp_create(engine, options, &one));
	check(adv_qp_create(engine, options, &other));
	connect_and_greet(one, other);
	return other;
}

static void outgrow_the_cq(void)
{
	struct adv_cq *cq;

	check(adv_cq_create(engine, ADV_OPTIONS(adv_cq_options, .entries = 16), &cq));
	for (int i = 0; i < 20; i++)
		make_pair(NULL, cq);
}

/* A second for each would show even in an emulated machine. */
static void close_on_an_srq(void)
{
	struct adv_qp *qps[10];
	struct adv_srq *srq;
	double start_s;

	check(adv_srq_create(engine, NULL, &srq));
	for (int i = 0; i < 10; i++)
		qps[i] = make_pair(srq, NULL);
	start_s = now_s();
	for (int i = 0; i < 10; i++)
		adv_qp_close(qps[i]);
	expect(now_s() - start_s < 5, "closing waits for no event");
}

static void reset_and_connect_again(void)
{
	struct adv_qp *one, *other;

	check(adv_qp_create(engine, NULL, &one));
	check(adv_qp_create(engine, NULL, &other));
	for (int i = 0; i < 3; i++) {
		connect_and_greet(one, other);
		check(adv_qp_reset(one));
		check(adv_qp_reset(other));
	}
}

static void send_to_a_dead_host(void)
{
	const struct adv_operation send = { .iov_count = 0 };
	struct adv_endpoint *endpoint;
	struct adv_address address;
	struct adv_domain *domain;
	struct adv_result result;
	struct adv_queue *queue;
	int long_calls = 0;

	check(adv_domain_create(ADV_OPTIONS(adv_domain_options, .device = device), &domain));
	check(adv_queue_create(domain, &queue));
	check(adv_endpoint_create(domain,
				  ADV_OPTIONS(adv_endpoint_options, .send_queue = queue,
					      .peer_timeout_ns = 4 * ADV_SECOND),
				  &endpoint));
	adv_endpoint_address(endpoint, &address);
	address.bytes[GID_END_AT] = 99;
	check(adv_endpoint_set_peer(endpoint, 0, &address));
	for (int count = 0, sent = 0; !count; sent = 1, usleep(10000)) {
		double start_s = now_s();

		count = sent ? adv_queue_read(queue, &result, 1, 0)
			     : check(adv_endpoint_send(endpoint, &send));
		long_calls += now_s() - start_s > 0.9;
	}
	check(adv_queue_read_failure(queue, &result));
	expect(result.error == -EHOSTUNREACH, "the host is unreachable");
	/* Each of several tries would wait; one long call may be the machine's doing. */
	expect(long_calls < 2, "no call waits for ARP");
	puts(adv_result_explain(result.error));
	check(adv_endpoint_destroy(endpoint));
	check(adv_queue_destroy(queue));
	check(adv_domain_destroy(domain));
}

/* The wait that the endpoint is spared. */
static void wait_for_arp(void)
{
	struct adv_address address;
	struct adv_peer *peer;
	struct adv_qp *qp;

	check(adv_qp_create(engine, ADV_OPTIONS(adv_qp_options, .transport = ADV_UD), &qp));
	adv_qp_address(qp, &address);
	address.bytes[GID_END_AT] = 98;
	expect(adv_peer_create(qp, &address, &peer) == -ETIMEDOUT, "ARP times out");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} probes[] = { { "many", outgrow_the_cq },
		       { "close", close_on_an_srq },
		       { "reset", reset_and_connect_again },
		       { "dead", send_to_a_dead_host },
		       { "arp", wait_for_arp } };

	for (size_t i = 0; argc >= 2 && i < sizeof(probes) / sizeof(*probes); i++) {
		if (strcmp(argv[1], probes[i].name) != 0)
			continue;
		check(adv_device_open(ADV_OPTIONS(adv_device_options, .name = argv[2]), &device));
		check(adv_engine_create(
			ADV_OPTIONS(adv_engine_options, .device = device, .wait = ADV_WAIT_EVENT),
			&engine));
		probes[i].run();
		check(adv_engine_destroy(engine));
		return check(adv_device_close(device));
	}
	fputs("usage: probes many|close|reset|dead|arp [DEVICE]\n", stderr);
	return 2;
}
