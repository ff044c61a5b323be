/* What the parts of the real wire share. */
#pragma once
#include "device/core/flow.h"
#include "device/core/progress.h"

/* udp_receive.c: a packet is leaving, so others will soon arrive. */
void udp_note_traffic(void);
/* Takes in what has arrived at another socket than the port's. */
void udp_read_socket(struct watcher *socket);

/* udp_send.c */
void udp_close_senders(void);

/* udp_group.c */
void udp_close_groups(void);
