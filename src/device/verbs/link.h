/*
 * The interface of a link. A link carries requests and acknowledgements; the rules stand in this
 * folder. Callers hold the lock of the QP or the shard. A link leaves out what it has no need of.
 */
#pragma once
#include "device/core/node.h"

struct channel;
struct device;
struct extents;
struct qp;
struct send_wqe;

#define QP_LINK_BYTES 168 /* of its own state, in each QP */

struct link {
	const char *name; /* for `adverb top` */
	/* For a connected QP. The first has the node's lock, and returns 0 or an errno. */
	int (*attach)(struct qp *qp, const struct ibv_qp_attr *attr);
	void (*start)(struct qp *qp); /* it has its first PSN */
	void (*change_path)(struct qp *qp); /* or any attribute, perhaps in mid-request */
	/* Sends what it can of the queue; while `posting` it may wait for more. True if any moved.
	 */
	bool (*transmit)(struct qp *qp, bool posting);
	bool (*is_midway)(const struct qp *qp); /* part of the request at sq.next has been sent */
	void (*query)(const struct qp *qp, struct ibv_qp_attr *attr);
	void (*quiesce)(struct qp *qp); /* it is about to be changed: finishes what is quick */
	void (*halt)(struct qp *qp); /* it has entered SQE, ERR or RESET */
	void (*detach)(struct qp *qp);
	bool is_wire; /* its QPs are in the common shard, and are run until all is acknowledged */

	/* For a UD QP. Sending returns STEP_* or a cause, and the datagram leaves by the flush. */
	void (*open_datagrams)(const struct qp *qp); /* in every link, at RTR */
	int (*send_datagram)(struct qp *qp, struct send_wqe *wqe, const struct extents *local);
	void (*flush_datagrams)(void);
	int (*join_group)(const struct qp *qp, const union ibv_gid *gid);
	bool (*has_joined)(void); /* whatever is sent from now on will find the members */
	void (*leave_group)(const struct qp *qp, const union ibv_gid *gid);

	/* For a shard. This carries out what has arrived, and is true if there was anything. */
	bool (*take_in)(struct shard *shard);
	bool (*has_work)(struct shard *shard); /* for the progress thread, without the lock */
	/* Does the link's own waiting work. True if it must be called again soon. */
	bool (*progress)(struct shard *shard, bool by_program, bool *moved);
	/* Whether the program's polls can be left to find what arrives. */
	void (*attend)(struct shard *shard, bool program_polls);
	void (*merge)(struct shard *from, struct shard *into);

	/* For the process. This returns when no peer can use the key, or with 0 anything withdrawn.
	 */
	void (*revoke)(uint32_t key);
	void (*wake_sender)(uint32_t node_number); /* that has been waiting for a receive */
	void (*forget_channel)(const struct channel *channel);
	void (*forget_file)(uint32_t id);
	void (*stop)(bool in_child);
};

/* Hooks, which runtime/ fills. */
#define LINK_COUNT 3
extern const struct link *const links[LINK_COUNT];
/* For a datagram; for multicast, `path` is NULL. */
const struct link *link_for_path(const struct device *device, const struct ibv_ah_attr *path);
/* Whether RoCE devices try TCP before RoCEv2. */
bool link_prefers_tcp(void);
/* For a connected QP, under the node's lock. */
const struct link *link_for_peer(const struct qp *qp, const struct ibv_qp_attr *attr);
/* For a datagram that has found no process. Returns as send_datagram() does. */
int link_send_to_other_user(struct qp *qp, struct send_wqe *wqe, const struct extents *local);
/* Moves a QP that has not met its peer by TCP to RoCEv2. False if it cannot go there. */
bool link_fall_back(struct qp *qp);
/* Reads the network interfaces, each of which is a RoCE device; under the node's lock. */
void links_find_devices(void);

/* That of a QP without a connection: each datagram chooses its own. */
extern const struct link datagram_link;

#define link_call(link, operation, ...) \
	((link)->operation ? (void)(link)->operation(__VA_ARGS__) : (void)0)

#define links_call(operation, ...)                                       \
	do {                                                             \
		for (size_t link_ = 0; link_ < LINK_COUNT; link_++)      \
			link_call(links[link_], operation, __VA_ARGS__); \
	} while (0)

/* Under the node's lock: what has arrived did so before the call that is being served. */
static inline void links_take_in_all(void)
{
	for_each_shard(shard)
		links_call(take_in, shard);
}
