/*
 * Lanes: RC QPs on which one side writes. Either side may refuse or close one at any time, and what
 * it had still to write then goes as packets.
 */
#include "endpoint/protocol/operation.h"
#include "endpoint/protocol/ring.h"

#define LANE_IDLE_NS (10 * NS_PER_S)
/* Sooner than this no lane gives way to another, lest many peers do nothing but take turns. */
#define LANE_TENURE_NS (100 * NS_PER_MS)
#define LANE_RETRY_NS NS_PER_S

struct lane {
	struct session *session;
	struct port_lane *port_lane;
	enum lane_direction direction;
	bool ready;
	uint64_t id;
	uint64_t used_ns;
	struct list writing, queued; /* operations that the device has all of; and the others */
	struct list node;
};

static void tell(struct session *session, enum lane_step step, uint64_t id,
		 const struct adv_address *address)
{
	struct packet packet = { .kind = PACKET_LANE, .id = id, .code = (uint8_t)step };

	packet.address = address ? *address : (struct adv_address){ 0 };
	outbound_reply(session, &packet, NULL, 0);
}

static struct operation *take_first(struct list *operations)
{
	struct operation *operation = operation_at(operations->next);

	list_remove(&operation->match.node);
	operation->bulk->lane = NULL;
	return operation;
}

static void dismantle(struct lane *lane, bool pushes)
{
	port_lane_close(lane->port_lane);
	if (lane->direction == INWARD)
		ring_close(lane->session);
	else
		lane->session->ring_lane = NULL;
	lane->session->lanes[lane->direction] = NULL;
	lane->session->protocol->counts.lanes--;
	list_remove(&lane->node);
	while (!list_empty(&lane->writing) || !list_empty(&lane->queued)) {
		struct operation *operation =
			take_first(list_empty(&lane->writing) ? &lane->queued : &lane->writing);

		if (pushes)
			bulk_push_packets(operation);
	}
	free(lane);
}

void lane_drop(struct lane *lane)
{
	if (lane)
		dismantle(lane, false);
}

static void lane_close(struct lane *lane)
{
	tell(lane->session, lane->direction == OUTWARD ? LANE_CLOSE_MINE : LANE_CLOSE_YOURS,
	     lane->id, NULL);
	dismantle(lane, true);
}

static void do_without(struct session *session)
{
	session->no_lane_until_ns = port_now_ns(session->protocol->config.port) + LANE_RETRY_NS;
}

void lane_failed(struct lane *lane)
{
	do_without(lane->session);
	lane_close(lane);
}

void lane_touch(struct lane *lane)
{
	struct protocol *protocol = lane->session->protocol;

	lane->used_ns = port_now_ns(protocol->config.port);
	list_remove(&lane->node);
	list_append(&protocol->lanes, &lane->node);
}

/* The least recently used lane that has been idle for so long. */
static struct lane *find_idle(struct protocol *protocol, uint64_t idle_ns)
{
	list_for_each(node, &protocol->lanes) {
		struct lane *lane = container_of(node, struct lane, node);

		if (protocol->swept_ns < lane->used_ns + idle_ns)
			break;
		if (lane->direction == INWARD
			    ? !lane->session->windows_open
			    : list_empty(&lane->writing) && list_empty(&lane->queued))
			return lane;
	}
	return NULL;
}

void lanes_close_idle(struct protocol *protocol)
{
	for (struct lane *lane; (lane = find_idle(protocol, LANE_IDLE_NS));)
		lane_close(lane);
}

static struct lane *lane_open(struct session *session, enum lane_direction direction, uint64_t id,
			      struct adv_address *address)
{
	struct protocol *protocol = session->protocol;
	struct lane *lane;

	if (protocol->counts.lanes >= protocol->config.lanes) {
		lane = find_idle(protocol, LANE_TENURE_NS);
		if (!lane)
			return NULL;
		lane_close(lane);
	}
	lane = malloc(sizeof(*lane));
	if (!lane)
		return NULL;
	*lane = (struct lane){ .session = session, .direction = direction, .id = id };
	lane->port_lane = port_lane_open(protocol->config.port, lane, address);
	if (!lane->port_lane) {
		do_without(session);
		free(lane);
		return NULL;
	}
	list_init(&lane->writing);
	list_init(&lane->queued);
	list_init(&lane->node);
	lane_touch(lane);
	protocol->counts.lanes++;
	session->lanes[direction] = lane;
	return lane;
}

struct lane *lane_for_writing(struct session *session)
{
	struct protocol *protocol = session->protocol;
	struct adv_address address;
	struct lane *lane = session->lanes[OUTWARD];

	if (lane) {
		lane_touch(lane);
		return lane;
	}
	if (session->no_lane_until_ns > protocol->swept_ns)
		return NULL;
	lane = lane_open(session, OUTWARD, protocol->next_id++, &address);
	if (lane)
		tell(session, LANE_OPEN, lane->id, &address);
	return lane;
}

/* Rings leave half of the lanes to long transfers, and take none away from them. */
static bool can_spare_one(const struct session *session)
{
	const struct protocol *protocol = session->protocol;

	return 2 * protocol->counts.lanes < protocol->config.lanes &&
	       session->no_lane_until_ns <= protocol->swept_ns;
}

void lane_ask_for(struct session *session)
{
	if (can_spare_one(session))
		tell(session, LANE_WANTED, 0, NULL);
}

uint64_t lane_id(const struct lane *lane)
{
	return lane->id;
}

struct port_lane *lane_port(const struct lane *lane)
{
	return lane->port_lane;
}

/* Gives the device the next piece that is contiguous at both ends. False if it is full. */
static bool write_piece(struct lane *lane, struct operation *operation)
{
	const struct adv_span *window = operation->bulk->windows;
	uint64_t from = operation->moved, to = operation->moved, bytes;
	uint32_t index = 0;

	for (; from >= operation->iov[index].iov_len; index++)
		from -= operation->iov[index].iov_len;
	for (; to >= window->length; window++)
		to -= window->length;
	bytes = min_u64(operation->iov[index].iov_len - from, window->length - to);
	bytes = port_lane_write(lane->port_lane, (char *)operation->iov[index].iov_base + from,
				operation->bulk->pins[index],
				&(struct adv_span){ window->address + to, bytes, window->key },
				operation->moved + bytes == operation->length);
	operation->moved += bytes;
	return bytes;
}

void lane_resume(struct lane *lane)
{
	while (lane->ready && !list_empty(&lane->queued)) {
		struct operation *operation = operation_at(lane->queued.next);

		if (!write_piece(lane, operation))
			return;
		if (operation->moved == operation->length) {
			list_remove(&operation->match.node);
			list_append(&lane->writing, &operation->match.node);
		}
	}
}

void lane_add(struct lane *lane, struct operation *operation)
{
	operation->bulk->lane = lane;
	list_append(&lane->queued, &operation->match.node);
	lane_resume(lane);
}

void lane_withdraw(struct operation *operation)
{
	struct lane *lane = operation->bulk->lane;

	list_remove(&operation->match.node);
	operation->bulk->lane = NULL;
	if (operation->moved)
		lane_close(lane);
}

void lane_written(struct lane *lane)
{
	lane_touch(lane);
	bulk_pushed_by_lane(take_first(&lane->writing));
}

static void accept_lane(struct session *session, const struct packet *packet)
{
	struct adv_address address;
	struct lane *lane;

	lane_drop(session->lanes[INWARD]);
	lane = lane_open(session, INWARD, packet->id, &address);
	if (lane && port_lane_connect(lane->port_lane, &packet->address)) {
		tell(session, LANE_READY, packet->id, &address);
		return;
	}
	lane_drop(lane);
	tell(session, LANE_CLOSE_YOURS, packet->id, NULL);
}

enum verdict lane_take_packet(struct session *session, const struct packet *packet)
{
	struct lane *lane = session->lanes[packet->code == LANE_CLOSE_MINE ? INWARD : OUTWARD];

	if (packet->code == LANE_OPEN) {
		accept_lane(session, packet);
		return TAKEN;
	}
	if (packet->code == LANE_WANTED) {
		if (can_spare_one(session))
			lane_for_writing(session);
		return TAKEN;
	}
	if (!lane || lane->id != packet->id)
		return TAKEN;
	if (packet->code != LANE_READY) {
		if (lane->direction == OUTWARD && !lane->ready)
			do_without(session);
		dismantle(lane, true);
	} else if (lane->ready) {
		return SENSELESS;
	} else if (port_lane_connect(lane->port_lane, &packet->address)) {
		lane->ready = true;
		lane_resume(lane);
	} else {
		lane_failed(lane);
	}
	return TAKEN;
}

enum verdict lane_take_ring(struct session *session, const struct packet *packet)
{
	const struct lane *lane = session->lanes[OUTWARD];

	if (!lane || lane->id != packet->id)
		return TAKEN;
	if (!lane->ready || packet->length != RING_BYTES || packet->window_count > 1)
		return SENSELESS;
	session->ring_lane = packet->window_count ? lane->port_lane : NULL;
	if (packet->window_count)
		session->their_ring = packet->windows[0];
	return TAKEN;
}
