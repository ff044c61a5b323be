/*
 * usage: cm-user [qp|pd]
 * Resolves an address, for which librdmacm allocates its own PD, and frees all but what the
 * argument names.
 */
#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htobe32(INADDR_LOOPBACK) };
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct ibv_context **devices = rdma_get_devices(NULL);
	const char *left = argc > 1 ? argv[1] : "";
	struct rdma_cm_id *id;

	if (!devices || rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) ||
	    rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 20000) ||
	    rdma_create_qp(id, NULL, &init))
		err(EXIT_FAILURE, "cannot make a queue pair");
	if (!strcmp(left, "pd") && !ibv_alloc_pd(id->verbs))
		err(EXIT_FAILURE, "cannot allocate a PD");
	if (strcmp(left, "qp") != 0)
		rdma_destroy_qp(id);
	rdma_destroy_id(id);
	rdma_free_devices(devices);
	return EXIT_SUCCESS;
}
