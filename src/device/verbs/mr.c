/* Memory regions. */
#include "device/verbs/mr.h"

#include "device/core/refusal.h"
#include "device/verbs/access.h"
#include "device/verbs/backing.h"
#include "device/verbs/buffer.h"
#include "device/verbs/hooks.h"
#include "device/verbs/link.h"
#include "device/verbs/pages.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

enum { MR_EX_IOVA = 1, MR_EX_ADDRESS = 2, MR_EX_BUFFER = 32 };

static int check_access(unsigned int access)
{
	const unsigned int known = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				   IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
				   IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB |
				   IBV_ACCESS_OPTIONAL_RANGE;

	if (access & (IBV_ACCESS_ON_DEMAND | IBV_ACCESS_ZERO_BASED))
		return refusal(EOPNOTSUPP, "the device has no on-demand or zero-based regions");
	if (access & ~known)
		return shortage(EINVAL, "access has the flags %#x, which the device does not know",
				access & ~known);
	if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return refusal(EINVAL,
			       "access is %s, and remote writes and atomics need "
			       "IBV_ACCESS_LOCAL_WRITE too",
			       access_names(access).text);
	return 0;
}

/* Asking costs a small part of what faulting in does, even for pages that are there. */
static bool is_resident(char *start, size_t length, size_t page_bytes)
{
	unsigned char pages[2048];
	size_t count = (length + page_bytes - 1) / page_bytes;
	unsigned char all = count <= sizeof(pages) && !mincore(start, length, pages);

	for (size_t i = 0; all && i < count; i++)
		all &= pages[i];
	return all;
}

/* Faults the pages in as pinning would, which also proves that they are there and writable. */
static int populate(uintptr_t address, size_t length, bool writable, size_t page_bytes,
		    const struct backing *backing)
{
	void *start = (void *)(address & ~(page_bytes - 1));

	length += address & (page_bytes - 1);
	if ((writable ? backing->writable : backing->readable) &&
	    is_resident(start, length, page_bytes))
		return 0;
	if (!madvise(start, length, writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return 0;
	/* gVisor, and Linux before 5.14, do not know the advice; then only holes can be found. */
	if (madvise((void *)((uintptr_t)&node & ~(page_bytes - 1)), 1, MADV_POPULATE_READ))
		return msync(start, length, MS_ASYNC) ? EFAULT : 0;
	return EFAULT;
}

static int check_range(uintptr_t address, size_t length, uint64_t iova, unsigned int access,
		       struct backing *backing)
{
	size_t page_bytes = (size_t)getpagesize();

	if (length > MAX_MR_BYTES || address + length < address || iova + length < iova ||
	    ((address ^ iova) & (page_bytes - 1)))
		return refusal(EINVAL,
			       "%zu bytes at %#" PRIxPTR " are too many, or iova %#" PRIx64
			       " has another offset in its page",
			       length, address, iova);

	bool writable = access & IBV_ACCESS_LOCAL_WRITE;

	backing_find(backing, address, length);
	if (length && populate(address, length, writable, page_bytes, backing))
		return refusal(EFAULT,
			       "not all of the %zu bytes at %#" PRIxPTR " are mapped and %s",
			       length, address, writable ? "writable" : "readable");
	return 0;
}

static void publish(struct mr *mr, uint64_t iova, unsigned int access,
		    const struct backing *backing)
{
	struct shared_mr *shared = mr_shared(mr);

	shared->pd = mr->ibv.pd->handle;
	shared->access = access;
	mr->file = file_hold(backing);
	shared->file_offset = backing->offset_bytes;
	shared->iova = iova;
	shared->length = mr->ibv.length;
	shared->address = (uintptr_t)mr->ibv.addr;
	pages_hold(mr);
	store_release(&shared->key, mr->ibv.lkey); /* acquired in range_check() */
	to_pd(mr->ibv.pd)->users++;
}

static void withdraw(struct mr *mr)
{
	struct shared_mr *shared = mr_shared(mr);

	if (shared->access) /* else no message can be on its way into it */
		links_take_in_all();
	store_relaxed(&shared->key, 0);
	links_call(revoke, mr->ibv.rkey);
	pages_release(mr);
	file_release(mr->file);
	to_pd(mr->ibv.pd)->users--;
}

static int enter(struct mr *mr, uint64_t iova, unsigned int access, const struct backing *backing)
{
	int error = node_prepare();

	if (error || (error = fault_check_memlock(mr->ibv.addr, mr->ibv.length)))
		return error;
	if (!table_add(&node.mrs, mr, &mr->ibv.handle))
		return ENOMEM;
	mr->generation = node.generation;
	do
		mr->ibv.lkey = mr->ibv.rkey = make_key(mr->ibv.handle, (uint32_t)node_random());
	while (!mr->ibv.lkey || is_window_key(mr->ibv.lkey));
	publish(mr, iova, access, backing);
	return 0;
}

struct ibv_mr *mr_register(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			   unsigned int access)
{
	struct backing backing;
	int error = check_access(access);

	if (!error)
		error = check_range((uintptr_t)address, length, iova, access, &backing);
	if (error)
		return null_failure(error);

	struct mr *mr = calloc(1, sizeof(*mr));

	if (!mr)
		return NULL;
	mr->ibv = (struct ibv_mr){ pd->context, pd, address, .length = length };
	node_lock();
	error = enter(mr, iova, access, &backing);
	node_unlock();
	if (error) {
		free(mr);
		return null_failure(error);
	}
	return &mr->ibv;
}

struct ibv_mr *mr_register_ex(struct ibv_pd *pd, struct mr_init_attr *attr)
{
	if (attr->comp_mask & ~(uint64_t)(MR_EX_IOVA | MR_EX_ADDRESS | MR_EX_BUFFER))
		return null_failure(EOPNOTSUPP);
	if (!(attr->comp_mask & (MR_EX_ADDRESS | MR_EX_BUFFER)))
		return null_failure(EINVAL);

	uint64_t iova = attr->comp_mask & MR_EX_IOVA ? attr->iova : (uintptr_t)attr->address;

	if (attr->comp_mask & MR_EX_BUFFER)
		return buffer_register(pd, attr->buffer, attr->address, attr->length, iova,
				       attr->access);
	return mr_register(pd, attr->address, attr->length, iova, (unsigned int)attr->access);
}

void mr_end(struct mr *mr)
{
	withdraw(mr);
	table_remove(&node.mrs, mr->ibv.handle);
	free(mr);
}

/* A peer's SEND with invalidate counts as soon as it has arrived. */
static int check_unbound(const struct mr *mr)
{
	if (mr->windows)
		links_take_in_all();
	return mr->windows ? refusal(EBUSY, "%u windows are bound to the region; free them first",
				     load_relaxed(&mr->windows))
			   : 0;
}

int mr_deregister(struct ibv_mr *ibv)
{
	struct mr *mr = container_of(ibv, struct mr, ibv);

	if (!node_enter(mr->generation))
		return failure(EIO);

	int error = check_handle(&node.mrs, ibv->handle, mr) ?: check_unbound(mr);

	if (!error)
		mr_end(mr);
	node_unlock();
	return failure(error);
}

static int replace(struct mr *mr, const struct ibv_mr *wanted, uint64_t iova, unsigned int access)
{
	struct backing backing;
	int error = check_access(access);

	if (error ||
	    (error = check_range((uintptr_t)wanted->addr, wanted->length, iova, access, &backing)))
		return error;
	node_lock();

	struct ibv_mr old = mr->ibv;

	mr->ibv.length = 0; /* its own pages do not count against it */
	error = check_unbound(mr) ?: fault_check_memlock(wanted->addr, wanted->length);
	if (!error)
		withdraw(mr);
	mr->ibv = error ? old : *wanted;
	if (!error)
		publish(mr, iova, access, &backing);
	node_unlock();
	return error;
}

static int reregister(struct mr *mr, int flags, const struct ibv_mr *given, unsigned int access)
{
	bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	struct ibv_mr wanted = mr->ibv;

	if (mr->generation != node.generation)
		return EIO;
	if (!flags || (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) ||
	    (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS)))
		return refusal(EINVAL, "flags is %#x, which does not say what is to change", flags);
	if (moves) {
		wanted.addr = given->addr;
		wanted.length = given->length;
	}
	if (flags & IBV_REREG_MR_CHANGE_PD)
		wanted.pd = given->pd;
	if ((moves && (!wanted.addr || !wanted.length)) || !wanted.pd ||
	    wanted.pd->context != wanted.context)
		return refusal(EINVAL,
			       "the new range is empty, or the new PD is not of this context");

	const struct shared_mr *shared = mr_shared(mr);

	return replace(mr, &wanted, moves ? (uintptr_t)wanted.addr : shared->iova,
		       flags & IBV_REREG_MR_CHANGE_ACCESS ? access : shared->access);
}

int mr_reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		  unsigned int access)
{
	struct ibv_mr given = { .pd = pd, .addr = address, .length = length };

	return failure(reregister(container_of(mr, struct mr, ibv), flags, &given, access))
		       ? IBV_REREG_MR_ERR_INPUT
		       : 0;
}
