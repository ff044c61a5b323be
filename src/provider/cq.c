/* Completion queues. */
#include <stdio.h>

#include "provider/provider.h"

#define BATCH 32

static struct cq *cq_of(struct fid_cq *fid)
{
	return container_of(fid, struct cq, fid);
}

static inline uint64_t flags_of(const struct adv_result *result)
{
	uint64_t flags = sides[result->kind] |
			 (result->flags & ADV_OP_DATA ? FI_REMOTE_CQ_DATA : 0) |
			 (result->flags & ADV_OP_MULTI ? FI_MULTI_RECV : 0);

	if (result->kind <= ADV_RESULT_RECEIVE)
		return flags | (result->flags & ADV_OP_TAGGED ? FI_TAGGED : FI_MSG);
	return flags | (result->flags & ADV_OP_ATOMIC ? FI_ATOMIC : FI_RMA);
}

/* Each format is the one before it with more fields. */
static inline void put_entry(struct fi_cq_tagged_entry *entry, size_t bytes,
			     const struct adv_result *result)
{
	entry->op_context = result->context;
	if (bytes >= sizeof(struct fi_cq_msg_entry)) {
		entry->flags = flags_of(result);
		entry->len = result->length;
	}
	if (bytes >= sizeof(struct fi_cq_data_entry)) {
		entry->buf = result->buffer;
		entry->data = result->data;
	}
	if (bytes >= sizeof(struct fi_cq_tagged_entry))
		entry->tag = result->tag;
}

static inline __attribute__((always_inline)) ssize_t
take(struct cq *cq, void *entries, size_t count, fi_addr_t *sources, uint64_t timeout_ns)
{
	struct adv_result results[BATCH];
	int taken = adv_queue_read(cq->queue, results, (uint32_t)min_u64(count, BATCH), timeout_ns);

	if (taken <= 0)
		return taken == -EIO ? -FI_EAVAIL : -FI_EAGAIN;
	for (int i = 0; i < taken; i++) {
		put_entry((void *)((char *)entries + (size_t)i * cq->entry_bytes), cq->entry_bytes,
			  &results[i]);
		if (sources)
			sources[i] = results[i].peer == ADV_ANY_PEER ? FI_ADDR_NOTAVAIL
								     : results[i].peer;
	}
	return taken;
}

/*
 * MPI reads until there is nothing, and only then returns to the program. A poll so soon after the
 * last would find nothing and delay the reply, so it is left to the next read.
 */
static ssize_t cq_read(struct fid_cq *fid, void *entries, size_t count)
{
	struct cq *cq = cq_of(fid);
	ssize_t taken;

	if (atomic_load_explicit(&cq->emptied, memory_order_relaxed)) {
		atomic_store_explicit(&cq->emptied, false, memory_order_relaxed);
		return -FI_EAGAIN;
	}
	taken = take(cq, entries, count, NULL, 0);
	if (taken > 0 && (size_t)taken < min_u64(count, BATCH) && cq->wait_object == FI_WAIT_NONE)
		atomic_store_explicit(&cq->emptied, true, memory_order_relaxed);
	return taken;
}

static ssize_t cq_read_from(struct fid_cq *fid, void *entries, size_t count, fi_addr_t *sources)
{
	return take(cq_of(fid), entries, count, sources, 0);
}

static ssize_t cq_wait_from(struct fid_cq *fid, void *entries, size_t count, fi_addr_t *sources,
			    UNUSED const void *condition, int timeout_ms)
{
	if (cq_of(fid)->wait_object == FI_WAIT_NONE)
		return -FI_ENOSYS;
	return take(cq_of(fid), entries, count, sources, timeout_of(timeout_ms));
}

static ssize_t cq_wait(struct fid_cq *fid, void *entries, size_t count, const void *condition,
		       int timeout_ms)
{
	return cq_wait_from(fid, entries, count, NULL, condition, timeout_ms);
}

static ssize_t cq_read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry,
			     UNUSED uint64_t flags)
{
	struct adv_result result;

	if (adv_queue_read_failure(cq_of(fid)->queue, &result))
		return -FI_EAGAIN;
	put_entry((void *)entry, sizeof(struct fi_cq_tagged_entry), &result);
	entry->olen = result.lost_bytes;
	entry->err = result.error == -EMSGSIZE ? FI_ETRUNC : -error_of(result.error);
	entry->prov_errno = -result.error;
	if (cq_of(fid)->domain->fabric->fid.api_version < FI_VERSION(1, 5)) {
		entry->err_data = NULL;
		return 1;
	}
	if (!entry->err_data_size)
		entry->err_data = NULL;
	entry->err_data_size = 0;
	return 1;
}

static int cq_signal(struct fid_cq *fid)
{
	adv_queue_wake(cq_of(fid)->queue);
	return 0;
}

static const char *cq_explain(UNUSED struct fid_cq *fid, int error, UNUSED const void *data,
			      char *text, size_t length)
{
	if (!text || !length)
		return adv_result_explain(-error);
	snprintf(text, length, "%s", adv_result_explain(-error));
	return text;
}

static int cq_fd(struct fid *fid)
{
	return adv_queue_fd(container_of(fid, struct cq, fid.fid)->queue);
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	return wait_control(fid, container_of(fid, struct cq, fid.fid)->wait_object, cq_fd, command,
			    argument);
}

static int cq_close(struct fid *fid)
{
	struct cq *cq = container_of(fid, struct cq, fid.fid);

	if (cq->users || adv_queue_destroy(cq->queue))
		return -FI_EBUSY;
	cq->domain->users--;
	free(cq);
	return 0;
}

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context)
{
	static const size_t entry_bytes[] = {
		[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	static struct fi_ops fid_ops = FID_OPS(cq_close, UNSUPPORTED, cq_control);
	static struct fi_ops_cq ops = {
		.size = sizeof(ops),
		.read = cq_read,
		.readfrom = cq_read_from,
		.readerr = cq_read_error,
		.sread = cq_wait,
		.sreadfrom = cq_wait_from,
		.signal = cq_signal,
		.strerror = cq_explain,
	};
	struct cq *cq;
	int error;

	if (!attr || attr->format >= ARRAY_SIZE(entry_bytes))
		return -FI_EINVAL;
	if (wait_object_for(attr->wait_obj) < 0)
		return -FI_ENOSYS;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	cq->domain = container_of(domain, struct domain, fid);
	error = adv_queue_create(cq->domain->domain, &cq->queue);
	if (error) {
		free(cq);
		return complain(error);
	}
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &ops };
	cq->entry_bytes = entry_bytes[attr->format];
	cq->wait_object = wait_object_for(attr->wait_obj);
	cq->domain->users++;
	*fid = &cq->fid;
	return 0;
}
