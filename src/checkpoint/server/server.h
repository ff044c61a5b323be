/* The server. One thread owns the engine, the sockets and all here; I/O threads run requests. */
#pragma once
#include "checkpoint/link/fabric.h"
#include "checkpoint/link/tcp.h"
#include "checkpoint/server/home.h"
#include "checkpoint/server/workers.h"
#include "checkpoint/store/session.h"

#define LANE_DEPTH 16
#define OWN_RECEIVES 4 /* of each client, on a device without SRQs */

struct job;

struct rail {
	struct rail *next;
	struct fabric fabric;
	struct adv_srq *srq; /* NULL if the device has none */
	uint32_t receives;
	struct list hungry; /* clients with a job that waits for a chunk */
};

struct client {
	struct list node; /* among the server's newcomers, clients or leavers */
	struct adv_server *server;
	struct rail *rail;
	int socket;
	char name[TCP_NAME_BYTES];
	uint64_t active_ns; /* when it came, last sent a request, or a transfer last moved */

	uint64_t silence_ns; /* after which it is given up */

	struct transcript transcript;
	size_t claim_bytes; /* read so far */
	struct cipher cipher;
	bool is_local, is_admitted, encrypts;
	atomic_bool is_dropped; /* I/O threads read it */

	struct adv_qp *lanes[LANES_MAX];
	uint32_t lane_count, next_lane;
	struct job *jobs[WINDOW]; /* by slot */
	uint32_t job_count, chunk_count, transfer_count;
	struct list wanting; /* jobs that wait for a chunk, oldest first */
	struct list outbox; /* jobs that wait to be posted */
	struct list turn; /* among its rail's `hungry` */

	struct session session;
	struct work farewell;
};

struct adv_server {
	struct adv_server_options options; /* its texts are valid only while it is being created */
	struct adv_server_info info;
	char address[TCP_NAME_BYTES];
	struct key key;
	bool has_key;
	bool has_had_client;
	struct home home;
	struct rail *rails;
	bool follows_callers; /* to the device of the address that each has called */
	struct workers workers;

	int listener, epoll, wake_fd;
	atomic_uint stops;
	struct list newcomers, clients, leavers;
	uint32_t newcomer_count, client_count;
	uint32_t busy_count; /* clients that have jobs */

	struct work tidying;
	bool is_tidying, sweep_is_due;
};

static inline bool serves_any_path(const struct adv_server *server)
{
	return server->options.flags & ADV_SERVER_ANY_PATH;
}

/* rails.c. This adds one, on the device that fabric_open() chooses. */
int rail_open(struct adv_server *server, const char *device, const char *host);
struct rail *rail_for(struct adv_server *server, int socket);
void rails_close(struct adv_server *server);

/* admission.c */
void client_arrive(struct adv_server *server, int socket);
void client_read_socket(struct client *client);
/* Cuts it off; unless `why` is NULL, both ends are told. It is freed later, after all its work. */
void client_drop(struct client *client, const char *why);
/* Starts the end of each dropped client that has no more jobs. */
void clients_see_off(struct adv_server *server);

/* jobs.c */
void jobs_on_request(void *context, const struct adv_message *message);
void jobs_on_room(void *context, struct adv_qp *qp);
/* Gives free chunks to the clients that wait for them, in turn. */
void jobs_share_chunks(struct adv_server *server, struct rail *rail);
/* Of a client that has just been dropped. */
void jobs_abandon(struct client *client);
