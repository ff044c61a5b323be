/* What the parts of the real wire share. */
#pragma once
#include "device/core/gid.h"

union udp_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static inline bool set_option(int fd, int level, int name, int value)
{
	return !setsockopt(fd, level, name, &value, sizeof(value));
}

/* udp_receive.c: a packet is leaving, so others will soon arrive. */
void udp_note_traffic(void);
/* Takes in what has arrived at another socket than the port's. */
void udp_read_socket(int fd);

/* udp_send.c */
void udp_close_senders(void);
union udp_address udp_address_of(const union ibv_gid *gid, uint16_t port, uint32_t ifindex);

/* udp_group.c */
void udp_close_groups(void);
