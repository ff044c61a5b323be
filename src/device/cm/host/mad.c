/* Management datagrams go by TCP where the peer is adverb, and else by UDP. */
#include "device/core/mad.h"

#include "device/cm/message.h"
#include "device/roce/port.h"
#include "device/roce/roce.h"
#include "device/roce/wire.h"
#include "device/tcp/tcp.h"

int mad_open(void)
{
	int error = node_join();

	if (error)
		return error;
	error = wire_open();
	return link_prefers_tcp() ? tcp_start() : error;
}

/* While a dial is under way a request goes both ways; its receiver takes the second as a repeat. */
void mad_send(const struct flow *flow, const void *mad)
{
	struct cm_message message;
	bool is_request =
		cm_decode(&message, mad) && (message.kind == CM_REQ || message.kind == CM_SIDR_REQ);

	if (!link_prefers_tcp() ||
	    !tcp_send_mad(flow, is_request ? (uint32_t)message.service : 0, mad))
		roce_send_mad(flow, mad);
}

int mad_listen(uint32_t service)
{
	int error = port_listen(service, true);

	return link_prefers_tcp() && !tcp_listen_for_service(service) ? 0 : error;
}

void mad_unlisten(uint32_t service)
{
	port_listen(service, false);
	tcp_unlisten_for_service(service);
}
