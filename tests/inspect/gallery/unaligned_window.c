/*
 * An atomic goes to offset 0 of a zero-based window that starts in the middle of a word.
 *
 * Finding: [invalid-request] window
 */
#include "kit.h"

int main(void)
{
	struct end a, b;

	pair_open(&a, &b, (struct plan){ 0 });

	struct ibv_mr *mr = ibv_reg_mr(b.pd, b.buffer, 64, IBV_ACCESS_MW_BIND | FULL_ACCESS);
	struct ibv_mw *mw = ibv_alloc_mw(b.pd, IBV_MW_TYPE_2);
	struct request bind = request_for(&b, &a, IBV_WR_BIND_MW, 0);
	struct request add = request_for(&a, &b, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);

	require(mr && mw);
	bind.wr.bind_mw.mw = mw;
	bind.wr.bind_mw.rkey = add.wr.wr.atomic.rkey = ibv_inc_rkey(mw->rkey);
	bind.wr.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ mr, (uintptr_t)b.buffer + (MISTAKE ? 4 : 8), 16,
					   IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_ZERO_BASED };
	add.wr.wr.atomic.remote_addr = 0;
	require(!outcome_of(&b, bind));
	require(outcome_of(&a, add) == (MISTAKE ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_SUCCESS));
	require(!ibv_dealloc_mw(mw) && !ibv_dereg_mr(mr));
	pair_close(&a, &b);
	return 0;
}
