/* Keeps closed QPs until their SRQ's receives have come back. */
#include "engine/remnant.h"

#include <stdlib.h>

#include "engine/cq.h"

struct remnant {
	struct list node;
	struct ibv_qp *verbs;
	uint64_t deadline_ns;
};

void remnant_add(struct adv_engine *engine, struct ibv_qp *verbs)
{
	struct remnant *remnant = malloc(sizeof(*remnant));

	if (!remnant) {
		ibv_destroy_qp(verbs);
		return;
	}
	*remnant = (struct remnant){ .verbs = verbs,
				     .deadline_ns = clock_now_ns() + FLUSH_TIMEOUT_NS };
	pthread_mutex_lock(&engine->device->lock);
	list_append(&engine->remnants, &remnant->node);
	pthread_mutex_unlock(&engine->device->lock);
}

bool remnant_exists(const struct adv_engine *engine, uint32_t qp_number)
{
	list_for_each(node, &engine->remnants)
		if (container_of(node, struct remnant, node)->verbs->qp_num == qp_number)
			return true;
	return false;
}

void remnants_expire(struct adv_engine *engine, uint64_t now_ns)
{
	list_for_each(node, &engine->remnants) {
		struct remnant *remnant = container_of(node, struct remnant, node);
		struct ibv_cq *receive_cq = remnant->verbs->recv_cq;

		if (remnant->deadline_ns > now_ns)
			return;
		cq_drain(cq_find(engine, receive_cq), (uint64_t)receive_cq->cqe, BY_OWNER);
		pthread_mutex_lock(&engine->device->lock);
		list_remove(node);
		pthread_mutex_unlock(&engine->device->lock);
		ibv_destroy_qp(remnant->verbs);
		free(remnant);
	}
}
