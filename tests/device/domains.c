/* Thread and parent domains, the limit on PDs, and handles that the program has damaged. */
#include "fixture/fixture.h"

TEST(parent_domain_shares_its_keys_with_its_protection_domain)
{
	struct ibv_td *td = must(ibv_alloc_td(end->context, &(struct ibv_td_init_attr){ 0 }));
	struct ibv_pd *pd = end->pd;

	end->pd = must(ibv_alloc_parent_domain(
		end->context, &(struct ibv_parent_domain_init_attr){ .pd = pd, .td = td }));

	struct end *other = add_queues(end, .transport = RC);

	check_every_operation(other);
	check_equal(ibv_dealloc_td(td), EBUSY);
	check_equal(ibv_dealloc_pd(end->pd), EBUSY);
	close_queues(other);
	check_ok(ibv_dealloc_pd(end->pd));
	check_ok(ibv_dealloc_td(td));
	end->pd = pd;
}

TEST(protection_domains_end_at_their_limit, .ends = 1, .modes = MODE_PLAIN,
     .needs = SOFTWARE_DEVICE)
{
	struct ibv_device_attr device;

	check_ok(ibv_query_device(end->context, &device));

	struct ibv_pd **pds = must(calloc(device.max_pd, sizeof(void *)));

	for (int i = 1; i < device.max_pd; i++)
		pds[i] = must(ibv_alloc_pd(end->context));
	check_refused(ibv_alloc_pd(end->context), ENOMEM);
	for (int i = 1; i < device.max_pd; i++)
		check_ok(ibv_dealloc_pd(pds[i]));
	free(pds);
}

#define check_damaged(destroy, object)                \
	do {                                          \
		(object)->handle += 1U << 30;         \
		check_equal(destroy(object), ENOENT); \
		(object)->handle -= 1U << 30;         \
	} while (0)

TEST(damaged_handle_is_an_error_and_the_object_lives_on, .queues.srq = true)
{
	struct ibv_mw *window = must(ibv_alloc_mw(end->pd, IBV_MW_TYPE_1));

	check_damaged(ibv_dealloc_mw, window);
	check_damaged(ibv_dereg_mr, end->memory->mr);
	check_damaged(ibv_destroy_qp, end->qp);
	check_damaged(ibv_destroy_srq, end->srq);
	check_damaged(ibv_destroy_cq, end->cq);
	check_damaged(ibv_dealloc_pd, end->pd);
	check_ok(ibv_dealloc_mw(window));
	check_every_operation(end);
}
