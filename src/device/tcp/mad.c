/*
 * The connection manager's datagrams by TCP. A listener takes a port that its service gives, and a
 * stream to that port carries nothing else. An id keeps to the stream on which it first heard from
 * its peer, which therefore may be behind NAT, and whose closing tells of the peer's end.
 */
#include "device/core/mad.h"
#include "device/tcp/stream.h"
#include "device/tcp/tcp.h"

#define FIRST_SERVICE_PORT (FIRST_NODE_PORT + NODE_SLOTS)
#define SERVICE_PORTS (0x10000U - FIRST_SERVICE_PORT)

/* Neighbouring services never collide. Of two that do, the second has only UDP. */
static uint16_t port_of(uint32_t service)
{
	return (uint16_t)(FIRST_SERVICE_PORT + service % SERVICE_PORTS);
}

int tcp_listen_for_service(uint32_t service)
{
	return stream_listen(&(struct flow){ 0 }, port_of(service), service);
}

void tcp_unlisten_for_service(uint32_t service)
{
	stream_unlisten(service);
}

static struct stream *find_stream(uint32_t id)
{
	list_for_each(link, &streams)
		if (container_of(link, struct stream, link)->flow.stream_id == id)
			return container_of(link, struct stream, link);
	return NULL;
}

bool tcp_send_mad(const struct flow *flow, uint32_t service, const void *mad)
{
	struct stream *stream = service		  ? stream_dial(flow, port_of(service), service)
				: flow->stream_id ? find_stream(flow->stream_id)
						  : NULL;
	char *payload = stream && !stream->is_refused
				? stream_put(stream, &(struct frame){ FRAME_MAD, .service = service,
								      .payload_bytes = MAD_BYTES })
				: NULL;

	if (!payload)
		return false;
	memcpy(payload, mad, MAD_BYTES);
	stream_flush(stream);
	return stream->written_bytes && !stream->error;
}

/* An empty frame says that the service of a request is not, or no longer, this process's. */
void tcp_take_mad(struct stream *stream, const struct frame *frame, const char *payload)
{
	if (!frame->payload_bytes) {
		stream->is_refused = !cm_uses_stream(stream->flow.stream_id);
		stream->is_retired = !stream->is_refused;
	} else if (frame->service && !stream_listens_for(frame->service)) {
		stream_put(stream, &(struct frame){ .kind = FRAME_MAD });
	} else {
		cm_receive(&stream->flow, payload);
	}
}
