/* The messages of InfiniBand's communication management (volume 1, chapter 12 and annex A11). */
#pragma once
#include "device/core/mad.h"

enum cm_kind { CM_REQ, CM_MRA, CM_REJ, CM_REP, CM_RTU, CM_DREQ, CM_DREP, CM_SIDR_REQ, CM_SIDR_REP };
#define CM_KINDS (CM_SIDR_REP + 1)

/* What an MRA or a REJ refers to. */
enum cm_subject { CM_ABOUT_REQ, CM_ABOUT_REP, CM_ABOUT_OTHER };

/* The status of a REJ. */
enum {
	CM_REJ_NO_RESOURCES = 3,
	CM_REJ_TIMEOUT = 4,
	CM_REJ_INVALID_ID = 6,
	CM_REJ_INVALID_SERVICE = 8,
	CM_REJ_INVALID_TRANSPORT = 9,
	CM_REJ_INVALID_GID = 12,
	CM_REJ_INVALID_MTU = 26,
	CM_REJ_CONSUMER = 28,
	CM_REJ_VENDOR_OPTION = 35,
};

/* The status of a SIDR_REP. */
enum { CM_SIDR_SUCCESS, CM_SIDR_UNSUPPORTED, CM_SIDR_REJECT, CM_SIDR_NO_QP };

enum cm_transport { CM_RC = 0, CM_UC = 1, CM_EXTENDED = 3 };
#define CM_EXTENDED_XRC 1

#define CM_MAX_PRIVATE_BYTES 196
#define CM_OPENING_BYTES 36

/* Any message. A field that its kind lacks is zero, and no field exceeds its width on the wire. */
struct cm_message {
	enum cm_kind kind;
	uint64_t transaction;
	uint32_t sender_id, receiver_id;
	uint64_t service;
	uint64_t guid; /* of the sender's device */
	uint32_t qp_num, xrc_qp_num, qkey, psn;
	uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count;
	uint8_t flow_control, srq, transport, extended_transport;
	uint8_t mtu, traffic_class, hop_limit, ack_timeout;
	/* Ours, in reserved bits: the most that a REQ's sender can do, and what a REP's takes. */
	uint8_t offered_mtu;
	uint8_t response_timeout; /* 4.096 µs times two to this power */
	uint8_t subject;
	uint16_t status;
	uint16_t receiver_lid; /* of a port of adv0, which SIDR_REQ has in reserved bits */
	union ibv_gid sender_gid, receiver_gid;
	/* A request's private data opens with IP addresses or, under AF_IB, with any bytes. */
	uint8_t opening[CM_OPENING_BYTES];
	bool has_addresses;
	union ibv_gid sender_ip, receiver_ip;
	uint16_t sender_port;
	uint8_t private_data[CM_MAX_PRIVATE_BYTES];
};

/* How much private data a program can send, and always receives, after any opening. */
uint8_t cm_private_bytes(enum cm_kind kind);

static inline bool cm_is_request(enum cm_kind kind)
{
	return kind == CM_REQ || kind == CM_SIDR_REQ;
}

void cm_encode(const struct cm_message *message, uint8_t mad[MAD_BYTES]);

/* False for anything but the nine messages. */
bool cm_decode(struct cm_message *message, const uint8_t mad[MAD_BYTES]);
