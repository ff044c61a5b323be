/* What nodes tell each other over Unix sockets. None of it is on the path of a polled message. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Covers the notes, the tables, a link's memory and records, and the port's seating. */
#define NOTE_VERSION 2
#define NOTE_FDS 2 /* in any note but the vault's */
#define MAX_NOTE_FDS 130

enum note_kind {
	NOTE_HELLO = 1, /* id: the caller's node; value: its nonce; with its tables */
	NOTE_WELCOME, /* value: the size of a ring; with the tables and the link's memory */
	NOTE_DOORBELL,
	NOTE_CHANNEL, /* id: a completion channel; with its descriptor, or without if it is gone */
	NOTE_REGION_WANTED, /* id: a region */
	NOTE_REGION, /* id: a region; value: its size; with its memfd */
	NOTE_REGION_GONE, /* id: a region */
	NOTE_PORT, /* see roce/port.c */
};

struct note {
	uint16_t version; /* filled in by note_send() */
	uint8_t kind;
	uint8_t peers; /* in a hello: how many links the caller has, saturated */
	uint32_t id;
	uint64_t value;
	uint64_t fabric; /* in a hello */
};

/* A socket for notes, which never blocks; or -1 with errno. */
int note_socket(void);

/* The next connection; or -1 with errno, which is EACCES if it was another user's. */
int note_accept(int listener);

/* `pid` is 0 for a process that this PID namespace cannot see. */
bool note_peer_is_same_user(int socket, pid_t *pid);

/* Never waits. Returns 0 or an errno. */
int note_send(int socket, const struct note *note, const int *fds, unsigned int fd_count);

/*
 * Never waits. Returns 0, EAGAIN if there is none, or another errno if the socket is of no more
 * use. A descriptor that did not come is -1.
 */
int note_receive(int socket, struct note *note, int *fds, unsigned int fd_count, int flags);

void note_close_fds(const int *fds, unsigned int fd_count);
