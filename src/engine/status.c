/* The tables of statuses and events. */
#include "engine/status.h"

#include <errno.h>

#include "base/util.h"

#define SMALL_PACKET_BYTES 256 /* the least MTU, and the size of a handshake's packets */

struct meaning {
	int error;
	const char *causes;
};

static const struct meaning meanings[] = {
	[IBV_WC_SUCCESS] = { 0, "none" },
	[IBV_WC_LOC_LEN_ERR] = { -EMSGSIZE, "the message is longer than the receive buffer, or "
					    "than the port allows" },
	[IBV_WC_LOC_QP_OP_ERR] = { -EINVAL, "the request does not suit this QP's type or limits, "
					    "or a message is too long for its receive" },
	[IBV_WC_LOC_PROT_ERR] = { -EFAULT, "a wrong lkey, memory outside its region or already "
					   "deregistered, or a region without local write access" },
	[IBV_WC_WR_FLUSH_ERR] = { -ECANCELED, "the QP was put into the error state, by this "
					      "program or by a bad request from the peer" },
	[IBV_WC_BAD_RESP_ERR] = { -EPROTO, "the peer's QP is connected to another, or was reset" },
	[IBV_WC_LOC_ACCESS_ERR] = { -EACCES, "the peer wrote with immediate to memory that it has "
					     "no right to" },
	[IBV_WC_REM_INV_REQ_ERR] = { -EPROTO, "the peer's receive buffer is too short, its QP does "
					      "not allow the operation, or an atomic's address is "
					      "not a multiple of 8" },
	[IBV_WC_REM_ACCESS_ERR] = { -EACCES, "a wrong rkey, an address outside the peer's region, "
					     "or a region without that remote access" },
	[IBV_WC_REM_OP_ERR] = { -EREMOTEIO, "the peer's receive names bad memory" },
	[IBV_WC_RETRY_EXC_ERR] = { -EHOSTUNREACH, "the peer has died, closed its QP or not "
						  "connected it yet, or the link, GID or MTU is "
						  "wrong" },
	[IBV_WC_RNR_RETRY_EXC_ERR] = { -ENOBUFS, "the peer posted no receive in time: it is not "
						 "polling, or holds all its buffers" },
};

static const struct meaning *meaning_of(enum ibv_wc_status status)
{
	static const struct meaning other = { -EIO, "a fault in the device or its driver; see the "
						    "kernel's log" };

	if ((size_t)status < ARRAY_SIZE(meanings) && meanings[status].causes)
		return &meanings[status];
	return &other;
}

int status_error(enum ibv_wc_status status)
{
	return meaning_of(status)->error;
}

const char *status_causes(enum ibv_wc_status status)
{
	return meaning_of(status)->causes;
}

const char *fatal_event_causes(enum ibv_event_type type)
{
	switch (type) {
	case IBV_EVENT_QP_ACCESS_ERR:
		return "the peer used a wrong rkey, or went outside a region or its access rights";
	case IBV_EVENT_QP_REQ_ERR:
		return "the peer sent a request that this QP does not allow, or a misaligned "
		       "atomic";
	case IBV_EVENT_QP_FATAL:
		return "its CQ or SRQ failed, or the device did";
	default:
		return NULL;
	}
}

const char *roce_causes(enum ibv_wc_status status, const struct roce_history *history)
{
	if (status == IBV_WC_LOC_QP_OP_ERR && history->datagram)
		return "another user or a kernel driver holds RoCE's UDP port 4791, or the request "
		       "does not suit this QP";
	if (status != IBV_WC_RETRY_EXC_ERR)
		return status_causes(status);
	if (!history->answered)
		return "the peer has never answered: it has died or not connected its QP, a "
		       "firewall drops RoCE's UDP port 4791 or adverb's TCP ports, the GID is "
		       "wrong, or the path's MTU is too small";
	if (history->packet_bytes > max_u32(history->longest_bytes, SMALL_PACKET_BYTES))
		return "the path drops large packets, since smaller ones got through (lower the "
		       "interface's MTU at both ends), or else the peer has died";
	return "the peer has died or closed its QP, or the link has gone down";
}
