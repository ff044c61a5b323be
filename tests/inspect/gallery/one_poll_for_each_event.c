/*
 * The program takes some completions for each event, and counts on another event for the rest.
 *
 * Finding: [missed-completion] nothing promises it
 */
#include "kit.h"

int main(void)
{
	struct end a, b;

	pair_open(&a, &b, (struct plan){ .depth = 32, .cq_entries = 64, .with_channel = true });
	for (int i = 0; i < 32; i++)
		require(!try_post(&a, request_for(&a, &b, IBV_WR_RDMA_WRITE, 8)));
	require(!ibv_req_notify_cq(a.cq, 0));
	for (int i = 0; i < (MISTAKE ? 16 : 32); i++)
		require(!next_completion(&a).status);
	if (MISTAKE) {
		require(wait_for_event(&a));
		ibv_ack_cq_events(a.cq, 1);
	}
	pair_close(&a, &b);
	return 0;
}
