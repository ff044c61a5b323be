/*
 * A receive's memory is given back while it is still posted.
 *
 * Finding: [buffer-unmapped] receive with wr_id 0x9 .* has been unmapped
 */
#include "kit.h"

#include <sys/mman.h>

int main(void)
{
	struct end a, b;

	pair_open(&a, &b, (struct plan){ 0 });

	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr = ibv_reg_mr(b.pd, page, 4096, IBV_ACCESS_LOCAL_WRITE);

	require(!try_receive_into(&b, (struct ibv_sge){ (uintptr_t)page, 64, mr->lkey }));
	if (MISTAKE)
		require(!munmap(page, 4096));
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_SEND, 8)) &&
		!next_completion(&b).status);
	require(!ibv_dereg_mr(mr));
	pair_close(&a, &b);
	return 0;
}
