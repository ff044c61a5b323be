/* What each side offers the other's device, and what becomes of bytes that change on the way. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "rig.h"

#define REMOTE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define SECRET "a secret that no one on the way may read"

/* Regions that were registered with remote access; and the last of them. */
static atomic_int offered;
static struct {
	void *address;
	size_t bytes;
	unsigned int access;
} last_offer;

static int (*real_post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);
static _Atomic enum { HARM_NOTHING, HARM_MESSAGE, HARM_READ, HARM_WRITE } harm;
static atomic_int secrets_seen;

/* Both ends are in this process, so a READ's remote address can be looked at here. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	for (struct ibv_send_wr *wr = first; wr && wr->num_sge; wr = wr->next) {
		bool reads = wr->opcode == IBV_WR_RDMA_READ;
		uint8_t *data = (uint8_t *)(reads ? wr->wr.rdma.remote_addr : wr->sg_list->addr);

		secrets_seen += memmem(data, wr->sg_list->length, SECRET, strlen(SECRET)) != NULL;
		if (harm == (reads			 ? HARM_READ
			     : wr->opcode == IBV_WR_SEND ? HARM_MESSAGE
							 : HARM_WRITE)) {
			harm = HARM_NOTHING;
			data[wr->sg_list->length / 2] ^= 1;
		}
	}
	return real_post_send(qp, first, bad);
}

static struct ibv_mr *note_region(struct ibv_pd *pd, void *address, size_t bytes,
				  unsigned int access)
{
	struct ibv_mr *(*real)(struct ibv_pd *, void *, size_t, uint64_t, unsigned int) =
		dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");

	if (pd->context->ops.post_send != post_send) {
		real_post_send = pd->context->ops.post_send;
		pd->context->ops.post_send = post_send;
	}
	if (access & REMOTE) {
		offered++;
		last_offer = (__typeof__(last_offer)){ address, bytes, access };
	}
	return real(pd, address, bytes, (uintptr_t)address, access);
}

/* The header's macro calls one of these two. */
__attribute__((visibility("default"))) struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *address,
								   size_t bytes, int access)
{
	return note_region(pd, address, bytes, (unsigned int)access);
}

__attribute__((visibility("default"))) struct ibv_mr *
ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t bytes, uint64_t iova, unsigned int access)
{
	assert_int_equal(iova, (uintptr_t)address);
	return note_region(pd, address, bytes, access);
}

static void only_the_clients_chunks_and_large_writes_are_open_to_the_peer(void **state)
{
	uint8_t *data = noise(4 * MIB + 100, 1);
	struct adv_checkpoint *checkpoint;
	struct adv_file *file;

	(void)state;
	offered = 0;
	serve();
	assert_int_equal(offered, 1);
	assert_in_range(last_offer.bytes, 8 * MIB, 8 * MIB + 128 * KIB);

	OK(begin_part(rig.store, (struct part){ 1, 1, 0, 1 }, &checkpoint));
	OK(adv_file_create(checkpoint, "large", &file));
	OK(adv_file_append(file, data, 4 * MIB + 100));
	commit_part(checkpoint);
	assert_int_equal(offered, 2);
	assert_ptr_equal(last_offer.address, data);
	assert_int_equal(last_offer.bytes, 4 * MIB);
	assert_int_equal(last_offer.access, IBV_ACCESS_REMOTE_READ);
	free(data);
}

static int save_secret(struct adv_store *store, uint64_t number)
{
	struct adv_checkpoint *checkpoint;
	struct adv_file *file;
	int error;

	OK(begin_part(store, (struct part){ number, 1, 0, 1 }, &checkpoint));
	OK(adv_file_create(checkpoint, SECRET, &file));
	OK(adv_file_append(file, SECRET, sizeof(SECRET)));
	error = adv_checkpoint_commit(checkpoint);
	adv_checkpoint_close(checkpoint);
	return error;
}

static void data_and_names_are_hidden_unless_both_ends_decline(void **state)
{
	(void)state;
	OK(adv_key_generate("key"));
	for (uint32_t declines = 0; declines < 4; declines++) {
		struct adv_checkpoint *checkpoint;
		struct adv_store *store;

		serve(.key_file = "key", .flags = declines & 1 ? ADV_STORE_NO_ENCRYPT : 0);
		store = new_store(.key_file = "key",
				  .flags = declines & 2 ? ADV_STORE_NO_ENCRYPT : 0);

		secrets_seen = 0;
		OK(save_secret(store, declines));
		OK(adv_checkpoint_open(store, JOB, declines, NULL, &checkpoint));
		expect_file(checkpoint, 0, SECRET, SECRET, sizeof(SECRET));
		adv_checkpoint_close(checkpoint);
		/* All that the server may read. */
		assert_int_equal(memmem(last_offer.address, last_offer.bytes, SECRET,
					strlen(SECRET)) != NULL,
				 declines == 3);
		OK(adv_checkpoint_remove(store, JOB, declines));
		OK(adv_store_close(store));
		/* The file and the manifest, there and back. */
		assert_int_equal(secrets_seen, declines == 3 ? 4 : 0);
	}
}

static void data_that_changes_on_the_way_is_refused(void **state)
{
	(void)state;
	OK(adv_key_generate("key"));
	for (uint32_t flags = 0; flags <= ADV_STORE_NO_ENCRYPT; flags += ADV_STORE_NO_ENCRYPT) {
		struct adv_checkpoint *checkpoint;
		struct adv_file *file;
		char byte;

		serve(.key_file = "key", .flags = flags);
		harm = HARM_READ;
		FAILS(-EBADMSG, "on the way", save_secret(rig.store, flags));
		OK(save_secret(rig.store, flags));
		checkpoint = open_number(flags);
		OK(adv_file_open(checkpoint, 0, SECRET, &file));
		harm = HARM_WRITE;
		FAILS(-EBADMSG, "on the way", adv_file_read(file, &byte, 1, 0));
		harm = HARM_WRITE;
		FAILS(-EBADMSG, "on the way", adv_copy_from_checkpoint(checkpoint, 0, "out", NULL));
		adv_checkpoint_close(checkpoint);
		OK(adv_checkpoint_remove(rig.store, JOB, flags));
	}
}

static void a_changed_request_ends_its_connection_and_no_other(void **state)
{
	struct adv_store *store = new_store();

	(void)state;
	save(1);
	harm = HARM_MESSAGE;
	FAILS(-ECONNRESET, "a request was malformed", adv_checkpoint_remove(store, JOB, 1));
	OK(adv_store_close(store));
	expect_numbers("1 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(only_the_clients_chunks_and_large_writes_are_open_to_the_peer),
		RIGGED(data_and_names_are_hidden_unless_both_ends_decline),
		RIGGED(data_that_changes_on_the_way_is_refused),
		RIGGED(a_changed_request_ends_its_connection_and_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
