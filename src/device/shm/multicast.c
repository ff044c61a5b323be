/*
 * Multicast among the processes of one host: the sender looks for members in its peers' tables, and
 * sends each a datagram. So every two nodes that take part need to be peers. Each binds a socket
 * name of its own and then looks for the others', so that of any two at least one finds the other.
 */
#include "device/shm/multicast.h"

#include "base/clock.h"
#include "device/shm/dial.h"
#include "device/verbs/multicast.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#define STOPPED_PEER_TIMEOUT_NS (5 * NS_PER_S)

static struct {
	int sign; /* the socket with our name; nothing is sent to it */
	uint64_t give_up_ns; /* 0 once nobody is awaited */
	bool awaited[NODE_SLOTS];
} part = { .sign = -1 };

static socklen_t address_of(uint32_t number, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };

	int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			      "adverb-multicast/%" PRIx64 "/%u", device_fabric(), number);

	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int find_others(int probe)
{
	struct sockaddr_un address;

	part.sign = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (part.sign < 0 ||
	    bind(part.sign, (struct sockaddr *)&address, address_of(node.number, &address)))
		return errno;
	for (uint32_t number = FIRST_NODE; number <= LAST_NODE; number++)
		part.awaited[number] =
			!connect(probe, (struct sockaddr *)&address, address_of(number, &address));
	part.give_up_ns = clock_now_ns() + STOPPED_PEER_TIMEOUT_NS;
	return 0;
}

int shm_join_group(const struct qp *qp, const union ibv_gid *gid)
{
	int cancel_state;

	(void)qp;
	(void)gid;
	if (part.sign >= 0)
		return 0;

	int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (probe < 0)
		return errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

	int error = find_others(probe);

	close(probe);
	if (error)
		shm_multicast_stop();
	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

bool shm_multicast_is_ready(void)
{
	bool awaits_some = false;

	for (uint32_t number = FIRST_NODE; part.give_up_ns && number <= LAST_NODE; number++) {
		part.awaited[number] =
			part.awaited[number] && peer_reach(COMMON_SHARD, number) == STEP_WAIT;
		awaits_some |= part.awaited[number];
	}
	if (!awaits_some || clock_now_ns() > part.give_up_ns)
		part.give_up_ns = 0;
	return !part.give_up_ns;
}

void shm_multicast_stop(void)
{
	if (part.sign >= 0)
		close(part.sign);
	part.sign = -1;
	part.give_up_ns = 0;
}

/* Goes on from entry `*place` of the peer's members. False if that one has to be tried again. */
static bool send_to_node(struct qp *qp, const struct send_wqe *wqe, const struct extents *local,
			 struct tables *tables, uint32_t *place)
{
	struct send_wqe single = *wqe;

	for (; *place < members_used(tables); ++*place) {
		single.destination =
			member_of(&tables->members[*place], &wqe->path.grh.dgid, wqe->path.dlid);
		if (!single.destination)
			continue;
		single.path.dlid = device_lid(qp_device(qp),
					      tables->qps[index_of(single.destination)].port, 0);
		if (shm_send_unicast(qp, &single, local) == STEP_WAIT)
			return false;
	}
	return true;
}

/* While a request waits, its `members_done` is the node and the entry that it has come to. */
int shm_send_multicast(struct qp *qp, struct send_wqe *wqe, const struct extents *local)
{
	uint32_t number = wqe->members_done >> 16, place = wqe->members_done & 0xffff;

	if (wqe->destination != MULTICAST_QP || !wqe->path.is_global ||
	    !lid_is_multicast(wqe->path.dlid))
		return CAUSE_WRONG_LID;
	if (part.sign < 0 || part.give_up_ns) {
		if (!node_is_held_for(qp_shard(qp)))
			return STEP_WAIT;
		if (shm_join_group(qp, NULL))
			return CAUSE_NO_SOCKET;
		if (!shm_multicast_is_ready())
			return STEP_WAIT;
	}
	for (; number <= LAST_NODE; number++, place = 0) {
		struct peer *peer = peers[number];

		if (peer && peer->state == PEER_READY &&
		    !send_to_node(qp, wqe, local, peer->tables, &place)) {
			wqe->members_done = number << 16 | place;
			return STEP_WAIT;
		}
	}
	return STEP_DONE;
}
