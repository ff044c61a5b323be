/*
 * Two events are acknowledged where one was read.
 *
 * Finding: [overacknowledged] 1 event more than it has read
 */
#include "kit.h"

int main(void)
{
	struct end a, b;

	pair_open(&a, &b, (struct plan){ .with_channel = true });
	require(!ibv_req_notify_cq(a.cq, 0) &&
		!try_post(&a, request_for(&a, &b, IBV_WR_RDMA_WRITE, 8)));
	require(wait_for_event(&a));
	ibv_ack_cq_events(a.cq, MISTAKE ? 2 : 1);
	pair_close(&a, &b);
	return 0;
}
