/* Opens a device, and makes pools that fit its limit on locked memory. */
#include "checkpoint/link/fabric.h"

#include "common/error.h"

#define SILENCE_NS_MIN (60 * ADV_SECOND)
#define RETRIES 7

static int open_device(struct fabric *fabric, const struct fabric_plan *plan)
{
	int error = -EHOSTUNREACH;

	if (plan->host && !plan->device)
		error = adv_device_open(ADV_OPTIONS(adv_device_options, .host = plan->host),
					&fabric->device);
	/* TCP may take a network without RDMA, as beside InfiniBand. */
	if (error == -EHOSTUNREACH)
		error = adv_device_open(ADV_OPTIONS(adv_device_options, .name = plan->device),
					&fabric->device);
	return error;
}

static int make_chunks(struct fabric *fabric, const struct fabric_plan *plan)
{
	struct adv_pool_options *options = ADV_OPTIONS(
		adv_pool_options, .name = "chunks",
		.buffers = (uint32_t)(plan->pool_bytes / BLOCK_BYTES), .buffer_bytes = BLOCK_BYTES,
		.alignment = 4096, .access = plan->chunk_access);
	int error;

	/* There the response to a READ arrives as a WRITE does. */
	if (adv_device_query(fabric->device)->context->device->transport_type ==
	    IBV_TRANSPORT_IWARP)
		options->access |= IBV_ACCESS_REMOTE_WRITE;
	while ((error = adv_pool_create(fabric->device, options, &fabric->chunks)) == -ENOMEM &&
	       options->buffers > 1)
		options->buffers /= 2;
	fabric->chunk_count = options->buffers;
	return error;
}

/* The messages give way only if not even one chunk fits beside them. */
static int make_pools(struct fabric *fabric, const struct fabric_plan *plan)
{
	for (fabric->message_count = plan->messages;;) {
		int error = adv_pool_create(fabric->device,
					    ADV_OPTIONS(adv_pool_options, .name = "messages",
							.buffers = fabric->message_count,
							.buffer_bytes = MESSAGE_BYTES_MAX),
					    &fabric->messages)
				    ?: make_chunks(fabric, plan);

		if (error != -ENOMEM || fabric->message_count == plan->messages_min ||
		    adv_pool_destroy(fabric->messages))
			return error;
		fabric->messages = NULL;
		fabric->message_count = max_u32(fabric->message_count / 2, plan->messages_min);
	}
}

int fabric_open(struct fabric *fabric, const struct fabric_plan *plan)
{
	int error;

	if (plan->pool_bytes < BLOCK_BYTES || plan->pool_bytes > POOL_BYTES_MAX)
		return fail(-EINVAL, "the pool must be from %zu KiB to %zu MiB", BLOCK_BYTES / KIB,
			    POOL_BYTES_MAX / MIB);
	if ((error = open_device(fabric, plan)) || (error = make_pools(fabric, plan)) ||
	    (error = adv_engine_create(ADV_OPTIONS(adv_engine_options, .device = fabric->device,
						   .pool = fabric->messages),
				       &fabric->engine)))
		return error;
	fabric->engine_fd = adv_engine_fd(fabric->engine);
	return fabric->engine_fd < 0 ? fabric->engine_fd : 0;
}

void fabric_close(struct fabric *fabric)
{
	adv_engine_destroy(fabric->engine);
	adv_pool_destroy(fabric->chunks);
	adv_pool_destroy(fabric->messages);
	adv_device_close(fabric->device);
}

uint64_t fabric_silence_ns(uint64_t timeout_ns)
{
	return max_u64(2 * timeout_ns, SILENCE_NS_MIN);
}

int fabric_add_lane(struct fabric *fabric, struct adv_qp_options *options, uint64_t silence_ns,
		    struct adv_qp **qp)
{
	options->ack_timeout = 1;
	while (options->ack_timeout < 31 &&
	       RETRIES * (UINT64_C(4096) << options->ack_timeout) < silence_ns)
		options->ack_timeout++;
	options->inline_bytes = 256;
	if (!options->on_receive)
		options->flags |= ADV_QP_NO_RECEIVES;
	return adv_qp_create(fabric->engine, options, qp);
}

int fabric_send(struct adv_qp *qp, struct cipher *cipher, uint8_t *message, size_t size)
{
	int error = adv_send(qp, message, (uint32_t)cipher_seal_message(cipher, message, size), 0);

	cipher->messages_sent += !error;
	return error;
}
