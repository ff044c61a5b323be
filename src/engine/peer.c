/* Makes address handles for datagram peers, and keeps them while requests need them. */
#include "engine/peer.h"

#include <stdlib.h>

#include "base/thread.h"
#include "engine/address.h"
#include "engine/qp.h"

#define LOOKUPS_MAX 1024

/* An address handle that a thread of its own is making, so that no dead host delays another. */
struct lookup {
	struct list node;
	struct adv_engine *engine;
	struct ibv_ah_attr path;
	uint32_t qp_number, qkey;
	void (*on_made)(void *context, struct adv_peer *peer);
	void *context;
	pthread_t thread;
	/* The thread writes these. The owner reads the first two once it has joined it. */
	struct ibv_ah *ah;
	int cause;
	atomic_bool done;
};

static int wrap(struct adv_engine *engine, struct ibv_ah *ah, uint32_t qp_number, uint32_t qkey,
		struct adv_peer **result)
{
	struct adv_peer *peer;

	if (!ah)
		return fail_errno("cannot make an address handle for QP %#x", qp_number);
	peer = malloc(sizeof(*peer));
	if (!peer) {
		ibv_destroy_ah(ah);
		return fail_no_memory();
	}
	*peer = (struct adv_peer){
		.ah = ah,
		.qp_number = qp_number,
		.qkey = qkey,
		.references = 1,
		.engine = engine,
	};
	list_append(&engine->peers, &peer->node);
	*result = peer;
	return 0;
}

static int check_datagram(const struct adv_qp *qp)
{
	if (qp->options.transport != ADV_UD)
		return fail(-EINVAL, "only a UD QP has peers; connect any other");
	return 0;
}

int adv_peer_create(struct adv_qp *qp, const struct adv_address *bytes, struct adv_peer **peer)
{
	struct ibv_ah_attr path;
	struct address address;
	int error;

	if ((error = check_datagram(qp)) || (error = address_decode_for(qp, bytes, &address)))
		return error;
	path = address_path(qp, &address);
	return wrap(qp->engine, ibv_create_ah(qp->engine->device->info.pd, &path),
		    address.qp_number, address.qkey, peer);
}

static void *look_up(void *argument)
{
	struct lookup *lookup = argument;

	lookup->ah = ibv_create_ah(lookup->engine->device->info.pd, &lookup->path);
	lookup->cause = errno;
	atomic_store(&lookup->done, true);
	doorbell_ring(&lookup->engine->doorbell, RING_LOOKUPS);
	return NULL;
}

int adv_peer_create_async(struct adv_qp *qp, const struct adv_address *bytes,
			  void (*on_made)(void *context, struct adv_peer *peer), void *context)
{
	struct adv_engine *engine = qp->engine;
	struct address address;
	struct lookup *lookup;
	int error;

	if ((error = check_datagram(qp)) || (error = address_decode_for(qp, bytes, &address)))
		return error;
	if (engine->lookup_count == LOOKUPS_MAX)
		return fail(-EAGAIN, "%d peers are being made already; try again later",
			    LOOKUPS_MAX);
	lookup = malloc(sizeof(*lookup));
	if (!lookup)
		return fail_no_memory();
	*lookup = (struct lookup){
		.engine = engine,
		.path = address_path(qp, &address),
		.qp_number = address.qp_number,
		.qkey = address.qkey,
		.on_made = on_made,
		.context = context,
	};
	error = thread_spawn(&lookup->thread, look_up, lookup);
	if (error) {
		free(lookup);
		return fail_verbs(error, "cannot start a thread to make a peer");
	}
	list_append(&engine->lookups, &lookup->node);
	engine->lookup_count++;
	return 0;
}

uint32_t peer_lookups_finish(struct adv_engine *engine, bool all)
{
	uint32_t count = 0;

	list_for_each(node, &engine->lookups) {
		struct lookup *lookup = container_of(node, struct lookup, node);
		struct adv_peer *peer = NULL;

		if (!all && !atomic_load(&lookup->done))
			continue;
		pthread_join(lookup->thread, NULL);
		list_remove(node);
		engine->lookup_count--;
		errno = lookup->cause;
		wrap(engine, lookup->ah, lookup->qp_number, lookup->qkey, &peer);
		lookup->on_made(lookup->context, peer);
		free(lookup);
		count++;
	}
	return count;
}

int adv_peer_from_message(const struct adv_message *message, struct adv_peer **peer)
{
	const struct adv_device_info *device = &message->qp->engine->device->info;
	struct ibv_grh grh = { 0 };
	struct ibv_wc wc = {
		.wc_flags = message->grh ? IBV_WC_GRH : 0,
		.src_qp = message->source_qp,
		.slid = message->source_lid,
		.sl = message->service_level,
		.dlid_path_bits = message->path_bits,
	};
	int error = check_datagram(message->qp);

	if (error)
		return error;
	if (message->grh)
		grh = *message->grh;
	return wrap(message->qp->engine,
		    ibv_create_ah_from_wc(device->pd, &wc, &grh, (uint8_t)device->port),
		    message->source_qp, message->qp->options.qkey, peer);
}

void adv_peer_release(struct adv_peer *peer)
{
	if (peer && !--peer->references)
		peer_free(peer);
}

void peer_free(struct adv_peer *peer)
{
	ibv_destroy_ah(peer->ah);
	list_remove(&peer->node);
	free(peer);
}
