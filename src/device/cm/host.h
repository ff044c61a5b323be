/*
 * All that the connection manager asks of the operating system, apart from the wire. The files in
 * host/ provide it; tests and the fuzzer put a simulation in their place.
 */
#pragma once
#include "device/cm/channel.h"

/* Opens the wire, the alarm and the liveness listener; any number of calls. Returns 0 or an errno.
 */
int host_start(void);

uint64_t host_now_ns(void);
/* timers_run() is to be called at that time, or never if it is 0. */
void host_set_alarm(uint64_t due_ns);

/* Claims a port against other processes. Returns a descriptor, or a negative errno. */
int host_lock_port(uint32_t service);
void host_unlock_port(int lock);
/* Shows the port as listening in `ss -xl`, for people and scripts that wait for a server. */
void host_show_listening(int lock);
bool host_allows_low_ports(void);
/* Whether an IPv6 wildcard leaves IPv4 out unless told otherwise. */
bool host_binds_ipv6_only(void);

/* Finds the route, and fills in `source` if that is a wildcard. Returns 0 or an errno. */
int host_route(struct cm_address *source, const struct cm_address *destination);

/* Whether the manager moves the program's QPs, as on iWARP; and doing so. 0 or an errno. */
bool host_owns_qps(void);
int host_move_qp(uint32_t qp_num, const struct ib_uverbs_qp_attr *attr);

/* The channel has one more event; `first` if it had none. */
void host_announce_event(struct cm_channel *channel, bool first);
/* The channel has no event left. */
void host_clear_readable(struct cm_channel *channel);

/* Has exchange_peer_gone() called when that process of this host ends. */
void liveness_watch(struct cm_id *id, uint32_t node_number);
void liveness_unwatch(struct cm_id *id);
