/*
 * Preloaded into `adverb perf`. SPOIL=N damages a process's Nth request or message, and
 * SPOIL_OPERATION=N its Nth operation on an endpoint. LOSE=N drops its Nth datagram, SHOW=1 prints
 * the paths that its QPs are given, SHOW_SENDS=1 each request, and HOST_NAME renames its host.
 * In a stock qperf, CLAIM_LID=N names that LID to the peer.
 */
#include <adverb/endpoint.h>
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#define NEXT(function) ((typeof(&(function)))dlsym(RTLD_NEXT, #function))
#pragma GCC visibility push(default)

static int (*real_post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);
static long count, operations;

static bool is_turn_of(const char *variable, long turn)
{
	const char *value = getenv(variable);

	return value && strtol(value, NULL, 10) == turn;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *given, struct ibv_send_wr **bad)
{
	struct ibv_send_wr request = *given;

	count++;
	if (getenv("SHOW_SENDS"))
		fputs("posts a request\n", stderr);
	if (!is_turn_of("SPOIL", count))
		return real_post_send(qp, given, bad);
	if (request.opcode == IBV_WR_RDMA_READ)
		request.wr.rdma.remote_addr++;
	else if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		request.wr.atomic.compare_add++;
	else if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		request.wr.atomic.swap++;
	else
		((char *)(uintptr_t)request.sg_list->addr)[request.sg_list->length / 2] ^= 1;
	return real_post_send(qp, &request, bad);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	if ((getenv("SPOIL") || getenv("SHOW_SENDS")) && context->ops.post_send != post_send) {
		real_post_send = context->ops.post_send;
		context->ops.post_send = post_send;
	}
	return NEXT(ibv_alloc_pd)(context);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	const struct ibv_ah_attr *path = &attr->ah_attr;

	if (getenv("SHOW") && attr_mask & IBV_QP_AV)
		fprintf(stderr, "port %u sl %u bits %u rate %u class %u mtu %u reads %u\n",
			path->port_num, path->sl, path->src_path_bits, path->static_rate,
			path->grh.traffic_class, attr->path_mtu, attr->max_dest_rd_atomic);
	return NEXT(ibv_modify_qp)(qp, attr, attr_mask);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr creation;
	struct ibv_qp_attr now;

	if (getenv("SHOW") && !ibv_query_qp(qp, &now, IBV_QP_PORT, &creation))
		fprintf(stderr, "now on port %u\n", now.port_num);
	return NEXT(ibv_destroy_qp)(qp);
}

ssize_t sendto(int fd, const void *buf, size_t n, int flags, __CONST_SOCKADDR_ARG addr,
	       socklen_t addr_len)
{
	count++;
	if (is_turn_of("SPOIL", count))
		((char *)(uintptr_t)buf)[n / 2] ^= 1;
	return is_turn_of("LOSE", count) ? (ssize_t)n
					 : NEXT(sendto)(fd, buf, n, flags, addr, addr_len);
}

/* qperf describes its QP in 40 bytes, with the LID after the first 8. */
ssize_t write(int fd, const void *buf, size_t n)
{
	const char *lid = getenv("CLAIM_LID");

	if (lid && n == 40)
		((uint32_t *)(uintptr_t)buf)[2] = htole32((uint32_t)strtoul(lid, NULL, 10));
	return NEXT(write)(fd, buf, n);
}

static void spoil_in_turn(const struct adv_operation *operation)
{
	if (is_turn_of("SPOIL_OPERATION", ++operations))
		((char *)operation->iov->iov_base)[operation->iov->iov_len / 2] ^= 1;
}

int adv_endpoint_send(struct adv_endpoint *endpoint, const struct adv_operation *operation)
{
	spoil_in_turn(operation);
	return NEXT(adv_endpoint_send)(endpoint, operation);
}

int adv_endpoint_write(struct adv_endpoint *endpoint, const struct adv_operation *operation)
{
	spoil_in_turn(operation);
	return NEXT(adv_endpoint_write)(endpoint, operation);
}

int adv_endpoint_atomic(struct adv_endpoint *endpoint, const struct adv_operation *operation,
			const struct adv_atomic *atomic)
{
	spoil_in_turn(operation);
	return NEXT(adv_endpoint_atomic)(endpoint, operation, atomic);
}

int adv_endpoint_read(struct adv_endpoint *endpoint, const struct adv_operation *operation)
{
	struct adv_operation request = *operation;
	struct adv_span span = *operation->spans;

	span.address += is_turn_of("SPOIL_OPERATION", ++operations);
	request.spans = &span;
	return NEXT(adv_endpoint_read)(endpoint, &request);
}

int uname(struct utsname *name)
{
	const char *host = getenv("HOST_NAME");
	int result = NEXT(uname)(name);

	if (host)
		snprintf(name->nodename, sizeof(name->nodename), "%s", host);
	return result;
}
