/* Shared by the tests that use librdmacm as any program does. Every wait has a deadline. */
#pragma once
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>

#include "../unit.h"

/* The addresses that hosts.sh gives the near host's interface. */
#define HERE "192.0.2.1"
#define HERE_IPV6 "2001:db8::1"
#define PORT 7471
#define DEADLINE_MS 10000

#define CASE(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

#define assert_ok(call) assert_return_code(call, errno)
#define assert_fails(call, error)               \
	do {                                    \
		assert_int_equal(call, -1);     \
		assert_int_equal(errno, error); \
	} while (0)

/* Two channels, made for each test. The ids that the rig makes are destroyed after it. */
extern struct rdma_event_channel *server_channel, *client_channel;

struct pair {
	struct rdma_cm_id *listener, *server, *client;
};

/* A copy of an event, which has been acknowledged. */
struct seen {
	struct rdma_cm_event event;
	uint8_t data[256];
};

/* Refuses to run on a host that hosts.sh has not made. An argument selects tests by a pattern. */
void rig_start(int argc, char **argv);
int rig_set_up(void **state);
int rig_tear_down(void **state);

/* Valid until the fourth call after. */
struct sockaddr *address(const char *host, uint16_t port);
bool is_address(struct sockaddr *given, const char *host);
/* Skips the test on a host without IPv6. */
void need_ipv6(void);

struct rdma_cm_id *make_id(struct rdma_event_channel *channel, enum rdma_port_space space);
void destroy_id(struct rdma_cm_id *id);
void set_flag(struct rdma_cm_id *id, int option, int value);
struct rdma_cm_id *make_listener(enum rdma_port_space space, const char *host, uint16_t port);
void resolve(struct rdma_cm_id *id, struct sockaddr *destination);
/* With its route resolved and a QP. */
struct rdma_cm_id *make_client(enum rdma_port_space space, const char *host, uint16_t port);
struct ibv_qp_init_attr small_qp(enum ibv_qp_type type);
void add_qp(struct rdma_cm_id *id);

bool is_readable(int fd, int timeout_ms);
struct seen expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type, int status);
/* Takes the next request on the server's channel, and accepts it with a QP. */
struct rdma_cm_id *accept_next(void);
/* Connects pair->client to a listener on the server's channel. */
void join(struct pair *pair);
struct pair make_pair(const char *host);

struct ibv_wc await_completion(struct ibv_cq *cq);
/* Sends a message from one QP to the other, and checks it. */
void carry(struct ibv_qp *from, struct ibv_qp *to);
