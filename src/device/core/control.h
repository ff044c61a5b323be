/* What nodes tell each other over Unix sockets. None of it is on the path of a polled message. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Covers these messages, the tables, the rings and their records, and the port's slots. */
#define CONTROL_VERSION 3
#define CONTROL_FDS 3 /* in any message but the port's */
#define MAX_CONTROL_FDS 130

enum control_kind {
	/* id: the caller's node; value: its nonce; with its tables and its folder in /proc */
	CONTROL_HELLO = 1,
	CONTROL_WELCOME, /* value: a ring's size; with the tables, the rings and the folder */
	CONTROL_DOORBELL, /* id: a CQ whose channel is wanted, or NO_INDEX; value: whether urgent */
	CONTROL_CHANNEL, /* id: a completion channel; with its descriptor, or without if it is gone
			  */
	CONTROL_FILE_WANTED, /* id: a mappable file */
	CONTROL_FILE, /* id: the same; value: its size; with its memfd */
	CONTROL_FILE_GONE,
	CONTROL_BUSY, /* in place of a welcome: call again */
	CONTROL_PORT, /* see roce/port.c */
};

struct control {
	uint16_t version; /* filled in by control_send() */
	uint8_t kind;
	uint8_t peers; /* in a hello: how many the caller has, saturated */
	uint32_t id;
	uint64_t value;
	uint64_t fabric; /* in a hello */
};

/* A socket for control messages, which never blocks; or -1 with errno. */
int control_socket(void);

/* The next connection; or -1 with errno, which is EACCES if it was another user's. */
int control_accept(int listener);

/* `pid` is 0 for a process that this PID namespace cannot see. */
bool control_peer_is_same_user(int socket, pid_t *pid);

/* Never waits. Returns 0 or an errno. */
int control_send(int socket, const struct control *control, const int *fds, unsigned int fd_count);

/*
 * Never waits. Returns 0, EAGAIN if there is none, or another errno if the socket is of no more
 * use. A descriptor that did not come is -1.
 */
int control_receive(int socket, struct control *control, int *fds, unsigned int fd_count,
		    int flags);

void control_close_fds(const int *fds, unsigned int fd_count);
