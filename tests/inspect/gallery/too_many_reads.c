/*
 * The requester allows itself more READs than its peer has room for.
 *
 * Finding: [too-many-reads] than the 1 that its peer's max_dest_rd_atomic allows
 */
#include "kit.h"

int main(void)
{
	struct end a, b;

	end_open(&a, (struct plan){ 0 });
	end_open(&b, (struct plan){ 0 });
	end_connect(&b, &a);

	struct change change = change_to_rts(&a);

	change.attr.max_rd_atomic = MISTAKE ? 16 : 1;
	require(!try_change(&a, change_to_rtr(&a, &b)) && !try_change(&a, change));
	for (int i = 0; i < 2; i++)
		require(!try_post(&a, request_for(&a, &b, IBV_WR_RDMA_READ, 8)));
	for (int i = 0; i < 2; i++)
		require(!next_completion(&a).status);
	pair_close(&a, &b);
	return 0;
}
