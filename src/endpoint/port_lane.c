/* The protocol's lanes, as RC QPs, and the registration of the memory that they move. */
#include "endpoint/verbs_port.h"

#define LANE_DEPTH 64U
#define LANE_ACK_TIMEOUT 16U /* 0.27 s, tried eight times */
#define WRITE_BYTES_MAX (1U << 30)

struct port_lane {
	struct port *port;
	struct adv_qp *qp;
	struct lane *owner; /* NULL while it is being closed */
	struct adv_buffer *ring;
};

static void take_done(void *context, const struct adv_completion *completion)
{
	struct port_lane *lane = context;

	if (lane->owner && !completion->error)
		lane_written(lane->owner);
}

static void take_room(void *context, __attribute__((unused)) struct adv_qp *qp)
{
	struct port_lane *lane = context;

	if (lane->owner)
		lane_resume(lane->owner);
}

static void take_error(void *context, __attribute__((unused)) struct adv_qp *qp,
		       __attribute__((unused)) int error, __attribute__((unused)) const char *text)
{
	struct port_lane *lane = context;

	if (lane->owner)
		lane_failed(lane->owner);
}

struct port_lane *port_lane_open(struct port *port, struct lane *owner, struct adv_address *address)
{
	struct port_lane *lane = malloc(sizeof(*lane));

	if (!lane)
		return NULL;
	*lane = (struct port_lane){ .port = port, .owner = owner };
	if (adv_qp_create(port->engine,
			  ADV_OPTIONS(adv_qp_options, .name = "lane", .flags = ADV_QP_NO_RECEIVES,
				      .pool = port->pool, .on_room = take_room,
				      .on_error = take_error, .context = lane,
				      .send_depth = LANE_DEPTH, .access = IBV_ACCESS_REMOTE_WRITE,
				      .ack_timeout = LANE_ACK_TIMEOUT),
			  &lane->qp)) {
		free(lane);
		return NULL;
	}
	adv_qp_address(lane->qp, address);
	return lane;
}

bool port_lane_connect(struct port_lane *lane, const struct adv_address *address)
{
	return !adv_qp_connect(lane->qp, address);
}

void port_lane_close(struct port_lane *lane)
{
	lane->owner = NULL;
	adv_qp_close(lane->qp);
	adv_buffer_release(lane->ring);
	free(lane);
}

/* A post that fails for good means a QP that has failed, which is reported by itself. */
uint64_t port_lane_write(struct port_lane *lane, const void *from, struct port_pin *pin,
			 const struct adv_span *to, bool last)
{
	const struct adv_device_info *device =
		adv_device_query(adv_engine_device(lane->port->engine));
	uint32_t bytes = (uint32_t)min_u64(
		to->length, min_u32(WRITE_BYTES_MAX, device->port_attributes->max_msg_sz));
	const struct adv_request request = {
		.opcode = ADV_WRITE,
		.data = from,
		.length = bytes,
		.mr = (struct ibv_mr *)pin,
		.rkey = (uint32_t)to->key,
		.remote_address = to->address,
		.on_done = last && bytes == to->length ? take_done : NULL,
		.context = lane,
	};

	return adv_post(lane->qp, &request) ? 0 : bytes;
}

uint8_t *port_lane_ring(struct port_lane *lane, uint32_t bytes, struct adv_span *window)
{
	struct port *port = lane->port;

	if (!port->rings &&
	    adv_pool_create(adv_engine_device(port->engine),
			    ADV_OPTIONS(adv_pool_options, .name = "rings", .buffers = RINGS_MAX,
					.buffer_bytes = bytes, .access = IBV_ACCESS_REMOTE_WRITE),
			    &port->rings))
		return NULL;
	lane->ring = adv_pool_get(port->rings);
	if (!lane->ring)
		return NULL;
	*window = (struct adv_span){ (uintptr_t)lane->ring->data, bytes, lane->ring->rkey };
	return lane->ring->data;
}

static __attribute__((noinline)) bool send_long(struct port_lane *lane, struct adv_span to,
						uint32_t flags)
{
	struct adv_buffer *buffer = lane->port->reserved;

	if (adv_post(lane->qp, &(struct adv_request){ .opcode = ADV_WRITE,
						      .flags = flags,
						      .data = buffer->data,
						      .length = (uint32_t)to.length,
						      .buffer = buffer,
						      .rkey = (uint32_t)to.key,
						      .remote_address = to.address }))
		return false;
	adv_buffer_release(buffer);
	lane->port->reserved = NULL;
	return true;
}

bool port_lane_send(struct port_lane *lane, const struct adv_span *to, bool more)
{
	uint32_t flags = more ? ADV_MORE : 0;

	if (unlikely(lane->port->reserved))
		return send_long(lane, *to, flags);
	return !adv_write(lane->qp, lane->port->scratch, (uint32_t)to->length, to->address,
			  (uint32_t)to->key, flags);
}

struct port_pin *port_pin(struct port *port, const struct iovec *memory, struct adv_span *window)
{
	struct ibv_pd *pd = adv_device_query(adv_engine_device(port->engine))->pd;
	/* Nobody looks at a window before the write to it has completed. */
	unsigned int access = window ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
					       IBV_ACCESS_RELAXED_ORDERING
				     : 0;
	struct ibv_mr *mr = ibv_reg_mr(pd, memory->iov_base, memory->iov_len, access);

	if (mr && window)
		*window =
			(struct adv_span){ (uintptr_t)memory->iov_base, memory->iov_len, mr->rkey };
	return (struct port_pin *)mr;
}

void port_unpin(struct port_pin *pin)
{
	ibv_dereg_mr((struct ibv_mr *)pin);
}
