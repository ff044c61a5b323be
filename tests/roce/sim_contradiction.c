/* A responder that refuses a request, and then acknowledges it after all. */
#include "../unit.h"
#include "sim/end.h"

#define PEER_QP_NUM 0x123456

static struct end end;

static void ignore(const struct packet *packet)
{
	(void)packet;
}

static void answer(uint8_t operation, uint8_t syndrome, uint32_t psn_offset)
{
	network_send(1, 0,
		     &(struct packet){ .transport = TRANSPORT_RC,
				       .operation = operation,
				       .qp_num = end.qp->qp_num,
				       .psn = (usual_terms.psn + psn_offset) & PSN_MASK,
				       .syndrome = syndrome });
	network_run(20 * NS_PER_US);
}

static void post(uint64_t id, enum ibv_wr_opcode opcode)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = id,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
	};

	assert_int_equal(ibv_post_send(end.qp, &wr, &bad), 0);
}

static void expect(uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	assert_int_equal(ibv_poll_cq(end.send_cq, 1, &wc), 1);
	assert_int_equal(wc.wr_id, id);
	assert_int_equal(wc.status, status);
}

/* The refusal waits behind a READ whose answer is missing, and meanwhile is contradicted. */
TEST(the_refusal_stands_and_nothing_more_completes)
{
	struct ibv_wc wc;

	network_reset(1, &(struct path){ .delay_ns = NS_PER_US });
	network.to[1].peer = ignore;
	end_open(&end, 0, &usual_terms);
	end_connect(&end, 1, PEER_QP_NUM, &usual_terms);
	post(1, IBV_WR_RDMA_READ);
	post(2, IBV_WR_RDMA_WRITE);

	answer(OP_ACKNOWLEDGE, SYNDROME_NAK | NAK_ACCESS, 1);
	answer(OP_ACKNOWLEDGE, SYNDROME_ACK, 1);
	answer(OP_RESPONSE_ONLY, SYNDROME_ACK, 0);
	expect(1, IBV_WC_SUCCESS);
	expect(2, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(ibv_poll_cq(end.send_cq, 1, &wc), 0);
	end_close(&end);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_refusal_stands_and_nothing_more_completes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
