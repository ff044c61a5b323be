/* What nodes tell each other over Unix sockets. None of it is on the path of a polled message. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Covers the notes, the tables, a link's memory and records, and the port's seating. */
#define CONTROL_VERSION 2
#define CONTROL_FDS 2 /* in any note but the vault's */
#define MAX_CONTROL_FDS 130

enum control_kind {
	CONTROL_HELLO = 1, /* id: the caller's node; value: its nonce; with its tables */
	CONTROL_WELCOME, /* value: the size of a ring; with the tables and the link's memory */
	CONTROL_DOORBELL,
	CONTROL_CHANNEL, /* id: a completion channel; with its descriptor, or without if it is gone
			  */
	CONTROL_REGION_WANTED, /* id: a region */
	CONTROL_REGION, /* id: a region; value: its size; with its memfd */
	CONTROL_REGION_GONE, /* id: a region */
	CONTROL_PORT, /* see roce/port.c */
};

struct control {
	uint16_t version; /* filled in by control_send() */
	uint8_t kind;
	uint8_t peers; /* in a hello: how many links the caller has, saturated */
	uint32_t id;
	uint64_t value;
	uint64_t fabric; /* in a hello */
};

/* A socket for notes, which never blocks; or -1 with errno. */
int control_socket(void);

/* The next connection; or -1 with errno, which is EACCES if it was another user's. */
int control_accept(int listener);

/* `pid` is 0 for a process that this PID namespace cannot see. */
bool control_peer_is_same_user(int socket, pid_t *pid);

/* Never waits. Returns 0 or an errno. */
int control_send(int socket, const struct control *note, const int *fds, unsigned int fd_count);

/*
 * Never waits. Returns 0, EAGAIN if there is none, or another errno if the socket is of no more
 * use. A descriptor that did not come is -1.
 */
int control_receive(int socket, struct control *note, int *fds, unsigned int fd_count, int flags);

void control_close_fds(const int *fds, unsigned int fd_count);
