/* Plain and tagged messages. Every call comes down to transmit() or receive(). */
#include "provider/provider.h"

static inline ssize_t transmit(struct fid_ep *fid, const struct iovec *iov, size_t count,
			       fi_addr_t to, uint64_t tag, uint64_t data, void *context,
			       uint64_t flags)
{
	const struct adv_operation operation = {
		.iov = iov,
		.iov_count = list_count(count),
		.flags = transmit_flags(flags) | (flags & FI_TAGGED ? ADV_OP_TAGGED : 0),
		.peer = peer_of(to),
		.tag = tag,
		.data = data,
		.context = context,
	};

	return submit(fid, flags, adv_endpoint_send, &operation);
}

static inline ssize_t receive(struct fid_ep *fid, const struct iovec *iov, size_t count,
			      fi_addr_t from, uint64_t tag, uint64_t ignore, void *context,
			      uint64_t flags)
{
	struct endpoint *endpoint = endpoint_of(fid);
	const struct adv_operation operation = {
		.iov = iov,
		.iov_count = flags & (FI_PEEK | FI_DISCARD) ? 0 : list_count(count),
		.flags = ((flags | endpoint->receive_always) & FI_COMPLETION ? 0 : ADV_OP_QUIET) |
			 (flags & FI_TAGGED ? ADV_OP_TAGGED : 0) |
			 (flags & FI_MULTI_RECV ? ADV_OP_MULTI : 0) |
			 (flags & FI_PEEK ? ADV_OP_PEEK : 0) |
			 (flags & FI_CLAIM ? ADV_OP_CLAIM : 0) |
			 (flags & FI_DISCARD ? ADV_OP_DISCARD : 0),
		.peer = endpoint->directed && from != FI_ADDR_UNSPEC ? peer_of(from) : ADV_ANY_PEER,
		.tag = tag,
		.ignore = ignore,
		.min_bytes = endpoint->multi_receive_min_bytes ?: 1,
		.context = context,
	};

	return submit(fid, flags, adv_endpoint_receive, &operation);
}

static ssize_t message_recv(struct fid_ep *fid, void *memory, size_t length, UNUSED void *desc,
			    fi_addr_t from, void *context)
{
	return receive(fid, ONE(memory, length), 1, from, 0, 0, context,
		       endpoint_of(fid)->receive_flags);
}

static ssize_t message_recvv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			     size_t count, fi_addr_t from, void *context)
{
	return receive(fid, iov, count, from, 0, 0, context, endpoint_of(fid)->receive_flags);
}

static ssize_t message_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return receive(fid, msg->msg_iov, msg->iov_count, msg->addr, 0, 0, msg->context,
		       flags & ~FI_TAGGED);
}

static ssize_t message_send(struct fid_ep *fid, const void *memory, size_t length,
			    UNUSED void *desc, fi_addr_t to, void *context)
{
	return transmit(fid, ONE(memory, length), 1, to, 0, 0, context, default_flags(fid));
}

static ssize_t message_sendv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			     size_t count, fi_addr_t to, void *context)
{
	return transmit(fid, iov, count, to, 0, 0, context, default_flags(fid));
}

static ssize_t message_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return transmit(fid, msg->msg_iov, msg->iov_count, msg->addr, 0, msg->data, msg->context,
			given_flags(fid, flags) & ~FI_TAGGED);
}

static ssize_t message_inject(struct fid_ep *fid, const void *memory, size_t length, fi_addr_t to)
{
	return transmit(fid, ONE(memory, length), 1, to, 0, 0, NULL, FI_INJECT);
}

static ssize_t message_senddata(struct fid_ep *fid, const void *memory, size_t length,
				UNUSED void *desc, uint64_t data, fi_addr_t to, void *context)
{
	return transmit(fid, ONE(memory, length), 1, to, 0, data, context,
			default_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t message_injectdata(struct fid_ep *fid, const void *memory, size_t length,
				  uint64_t data, fi_addr_t to)
{
	return transmit(fid, ONE(memory, length), 1, to, 0, data, NULL,
			FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg message_ops = {
	.size = sizeof(message_ops),
	.recv = message_recv,
	.recvv = message_recvv,
	.recvmsg = message_recvmsg,
	.send = message_send,
	.sendv = message_sendv,
	.sendmsg = message_sendmsg,
	.inject = message_inject,
	.senddata = message_senddata,
	.injectdata = message_injectdata,
};

/* FI_MULTI_RECV as an endpoint's default is for plain messages. */
static inline uint64_t tagged_receive_flags(struct fid_ep *fid)
{
	return (endpoint_of(fid)->receive_flags & FI_COMPLETION) | FI_TAGGED;
}

static ssize_t tagged_recv(struct fid_ep *fid, void *memory, size_t length, UNUSED void *desc,
			   fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	return receive(fid, ONE(memory, length), 1, from, tag, ignore, context,
		       tagged_receive_flags(fid));
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			    size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore,
			    void *context)
{
	return receive(fid, iov, count, from, tag, ignore, context, tagged_receive_flags(fid));
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return receive(fid, msg->msg_iov, msg->iov_count, msg->addr, msg->tag, msg->ignore,
		       msg->context, flags | FI_TAGGED);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *memory, size_t length, UNUSED void *desc,
			   fi_addr_t to, uint64_t tag, void *context)
{
	return transmit(fid, ONE(memory, length), 1, to, tag, 0, context,
			default_flags(fid) | FI_TAGGED);
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, UNUSED void **desc,
			    size_t count, fi_addr_t to, uint64_t tag, void *context)
{
	return transmit(fid, iov, count, to, tag, 0, context, default_flags(fid) | FI_TAGGED);
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return transmit(fid, msg->msg_iov, msg->iov_count, msg->addr, msg->tag, msg->data,
			msg->context, given_flags(fid, flags) | FI_TAGGED);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *memory, size_t length, fi_addr_t to,
			     uint64_t tag)
{
	return transmit(fid, ONE(memory, length), 1, to, tag, 0, NULL, FI_INJECT | FI_TAGGED);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *memory, size_t length,
			       UNUSED void *desc, uint64_t data, fi_addr_t to, uint64_t tag,
			       void *context)
{
	return transmit(fid, ONE(memory, length), 1, to, tag, data, context,
			default_flags(fid) | FI_TAGGED | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *memory, size_t length,
				 uint64_t data, fi_addr_t to, uint64_t tag)
{
	return transmit(fid, ONE(memory, length), 1, to, tag, data, NULL,
			FI_INJECT | FI_TAGGED | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged tagged_ops = {
	.size = sizeof(tagged_ops),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
