/* Management datagrams go by TCP where the peer is adverb, and else by UDP. */
#include "device/core/mad.h"

#include "device/cm/message.h"
#include "device/roce/port.h"
#include "device/roce/roce.h"
#include "device/roce/wire.h"
#include "device/tcp/tcp.h"
#include "device/verbs/device.h"

static bool has_streams(void)
{
	return link_prefers_tcp() || link_choice == LINK_LOCAL;
}

int mad_open(void)
{
	int error = node_join();

	if (error)
		return error;
	if (link_choice != LINK_LOCAL)
		error = wire_open();
	return has_streams() ? tcp_start() : error;
}

/* While a dial is under way a request goes both ways; its receiver takes the second as a repeat. */
void mad_send(const struct flow *flow, const void *mad)
{
	struct cm_message message;
	bool is_request = cm_decode(&message, mad) && cm_is_request(message.kind);

	if (has_streams() && tcp_send_mad(flow, is_request ? (uint32_t)message.service : 0, mad))
		return;
	if (link_choice != LINK_LOCAL)
		roce_send_mad(flow, mad);
	else if (!flow->stream_id) /* nobody listens, so this process refuses in their place */
		cm_receive(&(struct flow){ .local = flow->remote, flow->local, flow->ifindex },
			   mad);
}

int mad_listen(uint32_t service)
{
	int error = port_listen(service, true);

	return has_streams() && !tcp_listen_for_service(service) ? 0 : error;
}

void mad_unlisten(uint32_t service)
{
	port_listen(service, false);
	tcp_unlisten_for_service(service);
}
