/* The operations of the shared-memory link. */
#include "device/shm/shm.h"

#include "device/shm/channels.h"
#include "device/shm/dial.h"
#include "device/shm/fast.h"
#include "device/shm/guard.h"
#include "device/shm/mapping.h"
#include "device/shm/multicast.h"
#include "device/shm/polling.h"

/* A record may fail a QP, which asks for this again; what is behind that record can wait. */
static bool take_in(struct shard *shard)
{
	if (rings_of(shard)->is_reading || !shm_has_news(shard))
		return false;
	shm_poll(shard, NULL, 0);
	return true;
}

static void wake_sender(uint32_t node_number)
{
	struct peer *peer = peers[node_number % NODE_SLOTS];

	if (peer && peer->state == PEER_READY)
		peer_call(peer, true, NO_INDEX);
}

const struct link shm_link = {
	.name = "shm",
	.attach = route_attach,
	.change_path = route_change_path,
	.transmit = shm_transmit,
	.is_midway = route_is_midway,
	.quiesce = route_quiesce,
	.halt = route_halt,
	.send_datagram = shm_send_datagram,
	.join_group = shm_join_group,
	.has_joined = shm_multicast_is_ready,
	.take_in = take_in,
	.has_work = polling_has_work,
	.attend = polling_attend,
	.merge = polling_merge,
	.revoke = guards_revoke,
	.wake_sender = wake_sender,
	.forget_channel = channels_recall,
	.forget_file = mappings_recall,
	.stop = shm_stop,
};
