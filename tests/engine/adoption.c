/* Adopting a program's own domain, CQs, QPs and SRQs. */
#include <fcntl.h>

#include "rig.h"

/* What a program had before it took to the engine. */
static struct {
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct adv_cq *adopted_cq;
	uint32_t completions;
	struct ibv_wc last;
} own;

static void record_own(void *context __attribute__((unused)), const struct ibv_wc *completion)
{
	own.completions++;
	own.last = *completion;
}

static void make_own(bool with_channel, struct ibv_srq *srq)
{
	const struct adv_device_info *device = adv_device_query(rig.device);

	memset(&own, 0, sizeof(own));
	own.channel = with_channel ? ibv_create_comp_channel(device->context) : NULL;
	own.cq = ibv_create_cq(device->context, 64, &own, own.channel, 0);
	assert_non_null(own.cq);
	own.qp = ibv_create_qp(device->pd, &(struct ibv_qp_init_attr){
						   .send_cq = own.cq,
						   .recv_cq = own.cq,
						   .srq = srq,
						   .cap = { 8, 8, 1, 1, 0 },
						   .qp_type = IBV_QPT_RC,
					   });
	assert_non_null(own.qp);
}

static void adopt_own_cq(void (*on_completion)(void *context, const struct ibv_wc *completion))
{
	ok(adv_cq_create(
		rig.engine,
		ADV_OPTIONS(adv_cq_options, .adopt = own.cq, .on_completion = on_completion),
		&own.adopted_cq));
}

static void destroy_own(void)
{
	close_end(&rig.b);
	ok(adv_cq_destroy(own.adopted_cq));
	assert_int_equal(ibv_destroy_qp(own.qp), 0);
	assert_int_equal(ibv_destroy_cq(own.cq), 0);
	if (own.channel) {
		assert_false(fcntl(own.channel->fd, F_GETFL) & O_NONBLOCK);
		assert_int_equal(ibv_destroy_comp_channel(own.channel), 0);
	}
}

static void exchange_with_adopted(bool with_channel)
{
	struct adv_qp *qp;

	make_own(with_channel, NULL);
	refused(adv_qp_create(rig.engine, QP(.adopt = own.qp), &qp), -EINVAL, "CQs first");
	adopt_own_cq(NULL);
	open_pair(NULL, QP(.adopt = own.qp));
	refused(adv_qp_create(rig.engine, QP(.adopt = own.qp), &qp), -EEXIST, "already");
	for (int round = 0; round < 100; round++) {
		stream(&rig.a, 2, 8);
		stream(&rig.b, 2, 8);
		run_until(rig.a.received == rig.b.posted && rig.b.received == rig.a.posted);
		run_for(100 * ADV_MICROSECOND);
	}
	assert_int_equal(rig.a.disordered + rig.b.disordered, 0);
	destroy_own();
}

TEST(an_adopted_cq_and_qp_work_and_stay_the_programs)
{
	exchange_with_adopted(true);
}

TEST(an_adopted_cq_needs_no_channel)
{
	exchange_with_adopted(false);
}

static void connect_own_to_itself(void)
{
	const struct adv_device_info *device = adv_device_query(rig.device);
	struct ibv_qp_attr attributes = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = own.qp->qp_num,
		.ah_attr = { .grh = { .dgid = device->gid,
				      .sgid_index = (uint8_t)device->gid_index,
				      .hop_limit = 1 },
			     .dlid = device->port_attributes->lid,
			     .is_global = 1,
			     .port_num = (uint8_t)device->port },
		.min_rnr_timer = 1,
		.rnr_retry = 7,
	};

	assert_int_equal(ibv_modify_qp(own.qp, &attributes,
				       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
					       IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
			 0);
	attributes.qp_state = IBV_QPS_RTS;
	assert_int_equal(ibv_modify_qp(own.qp, &attributes,
				       IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					       IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					       IBV_QP_MAX_QP_RD_ATOMIC),
			 0);
}

TEST(a_qp_that_the_program_connected_before_or_after_its_adoption_works)
{
	for (int before = 0; before <= 1; before++) {
		struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
					    .port_num =
						    (uint8_t)adv_device_query(rig.device)->port };

		make_own(true, NULL);
		adopt_own_cq(NULL);
		assert_int_equal(ibv_modify_qp(own.qp, &init,
					       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
						       IBV_QP_ACCESS_FLAGS),
				 0);
		if (before)
			connect_own_to_itself();
		open_end(&rig.b, QP(.adopt = own.qp));
		if (!before)
			connect_own_to_itself();
		stream(&rig.b, 30, 8);
		run_until(rig.b.received == rig.b.posted);
		destroy_own();
	}
	assert_int_equal(rig.b.disordered, 0);
}

static void post_own_receive(uint64_t wr_id)
{
	struct ibv_recv_wr *bad;

	assert_int_equal(ibv_post_recv(own.qp, &(struct ibv_recv_wr){ .wr_id = wr_id }, &bad), 0);
}

TEST(the_programs_own_requests_complete_to_its_own_handler)
{
	make_own(true, NULL);
	adopt_own_cq(record_own);
	open_pair(NULL, QP(.adopt = own.qp, .flags = ADV_QP_NO_RECEIVES));
	post_own_receive((uintptr_t)&own);
	ok(adv_send(rig.a.qp, NULL, 0, 0));
	run_until(own.completions == 1);
	assert_int_equal(own.last.wr_id, (uintptr_t)&own);
	assert_int_equal(own.last.opcode, IBV_WC_RECV);
	destroy_own();
}

TEST(a_failure_of_the_programs_own_request_is_not_ignored)
{
	make_own(true, NULL);
	adopt_own_cq(NULL);
	open_pair(NULL, QP(.adopt = own.qp, .flags = ADV_QP_NO_RECEIVES));
	post_own_receive(0x77);
	close_end(&rig.b);
	refused(adv_engine_wait(rig.engine, PATIENCE), -ECANCELED, "own request 0x77");
	destroy_own();
}

TEST(an_adopted_srq_is_kept_full)
{
	struct ibv_srq_init_attr attributes = { .attr = { .max_wr = 8, .max_sge = 1 } };
	struct ibv_srq *verbs = ibv_create_srq(adv_device_query(rig.device)->pd, &attributes);
	struct adv_srq *srq;

	make_own(true, verbs);
	adopt_own_cq(NULL);
	ok(adv_srq_create(rig.engine,
			  ADV_OPTIONS(adv_srq_options, .adopt = verbs, .cq = own.adopted_cq),
			  &srq));
	open_pair(NULL, QP(.adopt = own.qp));
	stream(&rig.a, 100, 8);
	run_until(rig.b.received == 100);
	close_end(&rig.b);
	refused(adv_srq_destroy(srq), -EBUSY, "program's own");
	assert_int_equal(ibv_destroy_qp(own.qp), 0);
	ok(adv_srq_destroy(srq));
	ok(adv_cq_destroy(own.adopted_cq));
	assert_int_equal(ibv_destroy_cq(own.cq), 0);
	assert_int_equal(ibv_destroy_comp_channel(own.channel), 0);
}

TEST(an_adopted_domain_keeps_its_events_and_outlives_the_device)
{
	struct ibv_context *context =
		ibv_open_device(adv_device_query(rig.device)->context->device);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct adv_device *device;
	struct adv_engine *engine;
	struct adv_qp *qp;

	ok(adv_device_open(DEVICE(.adopt = pd), &device));
	ok(adv_engine_create(ADV_OPTIONS(adv_engine_options, .device = device), &engine));
	refused(adv_qp_create(engine, QP(.pool = rig.pool), &qp), -EINVAL, "same adv_device");
	ok(adv_qp_create(engine, NULL, &qp));
	assert_ptr_equal(adv_qp_query(qp)->verbs->pd, pd);
	assert_false(fcntl(context->async_fd, F_GETFL) & O_NONBLOCK);
	ok(adv_engine_destroy(engine));
	ok(adv_device_close(device));
	assert_int_equal(ibv_dealloc_pd(pd), 0);
	assert_int_equal(ibv_close_device(context), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(an_adopted_cq_and_qp_work_and_stay_the_programs),
		RIGGED(an_adopted_cq_needs_no_channel),
		RIGGED(a_qp_that_the_program_connected_before_or_after_its_adoption_works),
		RIGGED(the_programs_own_requests_complete_to_its_own_handler),
		RIGGED(a_failure_of_the_programs_own_request_is_not_ignored),
		RIGGED(an_adopted_srq_is_kept_full),
		RIGGED(an_adopted_domain_keeps_its_events_and_outlives_the_device),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
