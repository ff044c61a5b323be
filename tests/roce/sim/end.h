/* Real queue pairs on simulated hosts. */
#pragma once
#include "device/verbs/mr.h"
#include "device/verbs/qp.h"
#include "device/verbs/srq.h"
#include "network.h"
#include "require.h"

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)
#define END_QKEY 0x11111111U
#define END_SGES 2

struct terms {
	enum ibv_qp_type type; /* of the first end; the second of an XRC pair receives */
	bool srq;
	enum ibv_mtu mtu;
	uint32_t depth, psn;
	uint8_t rd_atomic, timeout, retry_cnt, rnr_retry, rnr_timer;
};

static const struct terms usual_terms = { .type = IBV_QPT_RC,
					  .mtu = IBV_MTU_1024,
					  .depth = 64,
					  .psn = PSN_MASK - 5,
					  .rd_atomic = MAX_RD_ATOMIC,
					  .timeout = 14,
					  .retry_cnt = 7,
					  .rnr_retry = 7,
					  .rnr_timer = 8 };

struct end {
	uint32_t host;
	struct ibv_qp *qp;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq;
	uint32_t srq_num; /* for XRC */
};

/* The protection domain of all ends. The first call opens the device, which then stays open. */
struct ibv_pd *sim_pd(void);
struct ibv_mr *sim_register(void *memory, size_t bytes, unsigned int access);

void end_open(struct end *end, uint32_t host, const struct terms *terms);
struct ibv_ah_attr end_path(const struct end *end, uint32_t to_host);
/* From RESET to RTS. Both directions start at the same PSN. */
void end_connect(struct end *end, uint32_t to_host, uint32_t qp_num, const struct terms *terms);
void ends_join(struct end ends[2], uint32_t first_host, uint32_t second_host,
	       const struct terms *terms);
int end_enter(struct end *end, enum ibv_qp_state state);
int end_post_receive(struct end *end, uint64_t wr_id, struct ibv_sge *list, int count);
void end_close(struct end *end);
