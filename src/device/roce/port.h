/*
 * UDP port 4791, which all of a user's processes in a network namespace share. Each has one socket
 * of an SO_REUSEPORT group, and a filter picks the socket by the node number in a packet's QP
 * number. There is no agent, and no process depends on another once it has joined.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define PORT_SLOTS 128U

/* Returns 0 and this node's socket, or an errno: EADDRINUSE if somebody else has the port. */
int port_join(int *socket);
void port_leave(bool in_child);

/* A socket that can be bound to the port and shows each packet's IP header, or -1 with errno. */
int port_socket(int family, bool shared);

/* From now on packets come with their traffic class and hop limit, which takes time. */
void port_show_headers(void);

/* Starts or stops steering the connection requests for a service here. Returns 0 or an errno. */
int port_listen(uint32_t service, bool wanted);
