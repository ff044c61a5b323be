/*
 * A host for the connection manager that has no kernel and no clock: its datagrams wait in a queue,
 * and time passes when it is told to. The program's side is driven by the commands of librdmacm.
 */
#pragma once
#include "device/cm/command.h"
#include "device/cm/exchange.h"

#define SIM_QUEUE 64
#define SIM_PORT 7471

/* The first two are this host's, on devices with MTUs of 4096 and 1024. */
enum sim_address { SIM_JUMBO, SIM_SMALL, SIM_REMOTE, SIM_STRANGER, SIM_ADDRESSES };

struct sim_datagram {
	struct flow flow; /* as its sender sees it */
	uint8_t mad[MAD_BYTES];
};

struct sim {
	uint64_t now_ns, alarm_ns, random;
	struct cm_channel channels[2];
	bool readable[2];
	const char *told; /* the format of the last line for the user */
	int locks, listeners, watched;
	uint32_t queued; /* what does not fit is lost */
	struct sim_datagram queue[SIM_QUEUE];
};

extern struct sim sim;

void sim_start(uint64_t seed);
/* Closes the channels and lets time run out. False if anything is left then. */
bool sim_stop(void);
void sim_advance(uint64_t duration_ns);

union ibv_gid sim_ip(enum sim_address address);
struct flow sim_flow(enum sim_address local, enum sim_address remote);

/* Takes a datagram out of the queue, which must have that many. */
struct sim_datagram sim_take(uint32_t place);
/* Lets it arrive if it is for this host. */
void sim_deliver(const struct sim_datagram *datagram);
void sim_deliver_all(void);
void sim_inject(const struct flow *flow, const struct cm_message *message);

/* The commands, on the channel that has the id. Each returns 0 or an errno. */
int sim_command(struct cm_channel *channel, uint32_t command, const void *in, size_t length);
int sim_create(int channel, uint16_t port_space, enum ibv_qp_type type, uint32_t *handle);
int sim_destroy(uint32_t handle);
int sim_listen(uint32_t handle, sa_family_t family, uint16_t port, uint32_t backlog);
/* Both address and route; their two events are left waiting. */
int sim_resolve(uint32_t handle, enum sim_address from, enum sim_address to, uint16_t port);
int sim_connect(uint32_t handle, const struct rdma_ucm_conn_param *param);
/* Without `param`, sends the RTU. */
int sim_accept(uint32_t handle, const struct rdma_ucm_conn_param *param);
int sim_reject(uint32_t handle, uint8_t length);
int sim_disconnect(uint32_t handle);
int sim_migrate(uint32_t handle, int channel);
int sim_qp_attributes(uint32_t handle, uint32_t state, struct ib_uverbs_qp_attr *attr);
int sim_query(uint32_t handle, uint32_t option, struct rdma_ucm_query_addr_resp *result);
int sim_event(int channel, struct rdma_ucm_event_resp *event);
