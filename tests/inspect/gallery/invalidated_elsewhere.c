/*
 * A window is bound on one QP and freed on another.
 *
 * Finding: [foreign-invalidation] a window that another QP has bound
 */
#include "kit.h"

int main(void)
{
	struct end a, b;

	pair_open(&a, &b, (struct plan){ 0 });

	struct end second = a;
	struct ibv_mr *mr = ibv_reg_mr(a.pd, a.buffer, 64, IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = ibv_alloc_mw(a.pd, IBV_MW_TYPE_2);
	struct request bind = request_for(&a, &b, IBV_WR_BIND_MW, 0);
	struct request invalidate = request_for(&a, &b, IBV_WR_LOCAL_INV, 0);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	require(mr && mw && !ibv_query_qp(a.qp, &attr, IBV_QP_CAP, &init));
	require((second.qp = ibv_create_qp(a.pd, &init)));
	require(!try_change(&second,
			    (struct change){ { .qp_state = IBV_QPS_INIT, .port_num = 1 },
					     IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX |
						     IBV_QP_ACCESS_FLAGS }));
	end_connect(&second, &second);
	bind.wr.bind_mw.mw = mw;
	bind.wr.bind_mw.rkey = invalidate.wr.invalidate_rkey = ibv_inc_rkey(mw->rkey);
	bind.wr.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ mr, (uintptr_t)a.buffer, 64, IBV_ACCESS_REMOTE_READ };
	require(!outcome_of(&a, bind) && !outcome_of(MISTAKE ? &second : &a, invalidate));
	require(!ibv_destroy_qp(second.qp) && !ibv_dealloc_mw(mw) && !ibv_dereg_mr(mr));
	pair_close(&a, &b);
	return 0;
}
