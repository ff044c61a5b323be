/* What the files of this folder share. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Undoes host_start(), once no id is left. */
void system_stop(void);
/* The same in a forked child, which must not touch what it shares with its parent. */
void system_forget(void);

/* Keeps errno, and is no cancellation point. */
void system_close(int fd);
/* An abstract name, which only this network namespace sees and which ends with its socket. */
socklen_t system_name(struct sockaddr_un *address, const char *kind, uint32_t number);

/* Lets other processes of this host open liveness sockets to this one. Returns 0 or an errno. */
int liveness_start(void);
void liveness_stop(void);
void liveness_forget(void);
