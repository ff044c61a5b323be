/* Reads and writes. Every call comes down to access_memory(). */
#include "provider/provider.h"

static ssize_t access_memory(struct fid_ep *fid, bool writes, const struct fi_msg_rma *msg,
			     uint64_t flags)
{
	struct adv_span spans[ADV_IOV_MAX];
	const struct adv_operation operation = {
		.iov = msg->msg_iov,
		.iov_count = list_count(msg->iov_count),
		.flags = transmit_flags(writes ? flags : flags & ~(FI_INJECT | FI_REMOTE_CQ_DATA)),
		.peer = peer_of(msg->addr),
		.span_count = list_count(msg->rma_iov_count),
		.spans = spans,
		.data = msg->data,
		.context = msg->context,
	};

	for (size_t i = 0; i < min_u64(msg->rma_iov_count, ADV_IOV_MAX); i++)
		spans[i] = (struct adv_span){ msg->rma_iov[i].addr, msg->rma_iov[i].len,
					      msg->rma_iov[i].key };
	return submit(fid, flags, writes ? adv_endpoint_write : adv_endpoint_read, &operation);
}

static ssize_t access_span(struct fid_ep *fid, bool writes, const struct iovec *iov, size_t count,
			   fi_addr_t peer, uint64_t address, uint64_t key, uint64_t data,
			   void *context, uint64_t flags)
{
	struct fi_rma_iov span = { address, 0, key };

	for (size_t i = 0; i < count; i++)
		span.len += iov[i].iov_len;
	return access_memory(
		fid, writes,
		&(struct fi_msg_rma){ iov, NULL, count, peer, &span, 1, context, data }, flags);
}

static ssize_t rma_read(struct fid_ep *fid, void *memory, size_t length, UNUSED void *desc,
			fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return access_span(fid, false, ONE(memory, length), 1, peer, address, key, 0, context,
			   default_flags(fid));
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			 size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			 void *context)
{
	return access_span(fid, false, iov, count, peer, address, key, 0, context,
			   default_flags(fid));
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return access_memory(fid, false, msg, given_flags(fid, flags));
}

static ssize_t rma_write(struct fid_ep *fid, const void *memory, size_t length, UNUSED void *desc,
			 fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return access_span(fid, true, ONE(memory, length), 1, peer, address, key, 0, context,
			   default_flags(fid));
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			  size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			  void *context)
{
	return access_span(fid, true, iov, count, peer, address, key, 0, context,
			   default_flags(fid));
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return access_memory(fid, true, msg, given_flags(fid, flags));
}

static ssize_t rma_inject(struct fid_ep *fid, const void *memory, size_t length, fi_addr_t peer,
			  uint64_t address, uint64_t key)
{
	return access_span(fid, true, ONE(memory, length), 1, peer, address, key, 0, NULL,
			   FI_INJECT);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *memory, size_t length,
			     UNUSED void *desc, uint64_t data, fi_addr_t peer, uint64_t address,
			     uint64_t key, void *context)
{
	return access_span(fid, true, ONE(memory, length), 1, peer, address, key, data, context,
			   default_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *memory, size_t length, uint64_t data,
			      fi_addr_t peer, uint64_t address, uint64_t key)
{
	return access_span(fid, true, ONE(memory, length), 1, peer, address, key, data, NULL,
			   FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma rma_ops = {
	.size = sizeof(rma_ops),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
