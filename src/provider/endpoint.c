/* Endpoints: what is bound to them, and their options. The real one is made when it is enabled. */
#include "provider/provider.h"

#define DEFAULT_MULTI_RECEIVE_MIN_BYTES 64

static struct endpoint *from_fid(struct fid *fid)
{
	return container_of(fid, struct endpoint, fid.fid);
}

static int bind_av(struct endpoint *endpoint, struct av *av)
{
	if (endpoint->av || av->domain != endpoint->domain)
		return -FI_EINVAL;
	endpoint->av = av;
	pthread_mutex_lock(&av->lock);
	list_append(&av->endpoints, &endpoint->av_node);
	pthread_mutex_unlock(&av->lock);
	return 0;
}

static int bind_cq(struct endpoint *endpoint, struct cq *cq, uint64_t flags)
{
	uint64_t always = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;

	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION))
		return -FI_EBADFLAGS;
	if (cq->domain != endpoint->domain || (flags & FI_TRANSMIT && endpoint->transmit_cq) ||
	    (flags & FI_RECV && endpoint->receive_cq))
		return -FI_EINVAL;
	if (flags & FI_TRANSMIT) {
		endpoint->transmit_cq = cq;
		endpoint->transmit_always = always;
		cq->users++;
	}
	if (flags & FI_RECV) {
		endpoint->receive_cq = cq;
		endpoint->receive_always = always;
		cq->users++;
	}
	return 0;
}

static int bind_counter(struct endpoint *endpoint, struct counter *counter, uint64_t flags)
{
	uint64_t known = 0;

	for (size_t kind = 0; kind < ARRAY_SIZE(sides); kind++) {
		if (flags & sides[kind] && endpoint->counters[kind])
			return -FI_EINVAL;
		known |= sides[kind];
	}
	if (flags & ~known)
		return -FI_EBADFLAGS;
	if (counter->domain != endpoint->domain)
		return -FI_EINVAL;
	for (size_t kind = 0; kind < ARRAY_SIZE(sides); kind++)
		if (flags & sides[kind]) {
			endpoint->counters[kind] = counter;
			counter->users++;
		}
	return 0;
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = from_fid(fid);

	if (endpoint->endpoint)
		return -FI_EOPBADSTATE;
	switch (other->fclass) {
	case FI_CLASS_AV:
		return bind_av(endpoint, container_of(other, struct av, fid.fid));
	case FI_CLASS_CQ:
		return bind_cq(endpoint, container_of(other, struct cq, fid.fid), flags);
	case FI_CLASS_CNTR:
		return bind_counter(endpoint, container_of(other, struct counter, fid.fid), flags);
	case FI_CLASS_EQ:
		return 0;
	default:
		return -FI_EINVAL;
	}
}

static int enable(struct endpoint *endpoint)
{
	struct adv_endpoint_options options = {
		.size = sizeof(options),
		.send_queue = endpoint->transmit_cq ? endpoint->transmit_cq->queue : NULL,
		.receive_queue = endpoint->receive_cq ? endpoint->receive_cq->queue : NULL,
		.flags = ADV_ENDPOINT_AWAIT_STOPPED | ADV_ENDPOINT_DEFER_LOSSES |
			 (endpoint->domain->sockets ? ADV_ENDPOINT_ANY_PORT : 0) |
			 (endpoint->ordered ? ADV_ENDPOINT_ORDERED : 0) |
			 (lanes_wanted() ? 0 : ADV_ENDPOINT_NO_LANES),
		.host = *endpoint->source.host ? endpoint->source.host : NULL,
		.port = ntohs(endpoint->source.port),
	};
	struct adv_endpoint *created = NULL;
	bool counts = false;
	int error;

	if (endpoint->endpoint)
		return 0;
	for (size_t kind = 0; kind < ARRAY_SIZE(sides); kind++) {
		options.counters[kind] =
			endpoint->counters[kind] ? endpoint->counters[kind]->counter : NULL;
		counts |= endpoint->counters[kind] != NULL;
	}
	if (!endpoint->av)
		return -FI_ENOAV;
	if (!options.send_queue && !options.receive_queue && !counts)
		return -FI_ENOCQ;
	error = adv_endpoint_create(endpoint->domain->domain, &options, &created)
			?: av_introduce(endpoint->av, endpoint, created);
	if (error) {
		complain(error);
		adv_endpoint_destroy(created);
	}
	return error;
}

static int exchange_flags(struct endpoint *endpoint, bool sets, uint64_t *flags)
{
	bool transmits = *flags & FI_TRANSMIT;
	uint64_t *own = transmits ? &endpoint->transmit_flags : &endpoint->receive_flags;
	uint64_t rest = *flags & ~(FI_TRANSMIT | FI_RECV);

	if (transmits == !!(*flags & FI_RECV))
		return -FI_EINVAL;
	if (sets && rest & ~(transmits ? TRANSMIT_FLAGS : RECEIVE_FLAGS))
		return -FI_EBADFLAGS;
	if (sets)
		*own = rest;
	else
		*flags = *own;
	return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_ENABLE)
		return enable(from_fid(fid));
	if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		return exchange_flags(from_fid(fid), command == FI_SETOPSFLAG, argument);
	return -FI_ENOSYS;
}

static int endpoint_close(struct fid *fid)
{
	struct endpoint *endpoint = from_fid(fid);

	if (endpoint->av) {
		pthread_mutex_lock(&endpoint->av->lock);
		list_remove(&endpoint->av_node);
		pthread_mutex_unlock(&endpoint->av->lock);
	}
	if (adv_endpoint_destroy(endpoint->endpoint))
		complain(0);
	if (endpoint->transmit_cq)
		endpoint->transmit_cq->users--;
	if (endpoint->receive_cq)
		endpoint->receive_cq->users--;
	for (size_t kind = 0; kind < ARRAY_SIZE(sides); kind++)
		if (endpoint->counters[kind])
			endpoint->counters[kind]->users--;
	endpoint->domain->users--;
	free(endpoint);
	return 0;
}

/* It is no error that the receive has been matched meanwhile. */
static ssize_t cancel(fid_t fid, void *context)
{
	struct adv_endpoint *endpoint = from_fid(fid)->endpoint;
	int error = endpoint ? adv_endpoint_cancel(endpoint, context) : -FI_EOPBADSTATE;

	return error == -ENOENT ? 0 : error;
}

static int get_option(fid_t fid, int level, int name, void *value, size_t *length)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (*length < sizeof(size_t))
		return -FI_ETOOSMALL;
	*(size_t *)value = from_fid(fid)->multi_receive_min_bytes;
	*length = sizeof(size_t);
	return 0;
}

static int set_option(fid_t fid, int level, int name, const void *value, size_t length)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (length != sizeof(size_t))
		return -FI_EINVAL;
	from_fid(fid)->multi_receive_min_bytes = *(const size_t *)value;
	return 0;
}

static int own_socket(struct adv_endpoint *endpoint, struct sockaddr_in *socket)
{
	struct adv_endpoint_info info = { .size = sizeof(info) };
	int error = adv_endpoint_query(endpoint, &info);

	*socket = (struct sockaddr_in){ .sin_family = AF_INET,
					.sin_port = htons((uint16_t)info.port),
					.sin_addr = { info.ipv4 ?: htonl(INADDR_LOOPBACK) } };
	return error;
}

static int get_name(fid_t fid, void *name, size_t *length)
{
	const struct endpoint *endpoint = from_fid(fid);
	size_t room = *length;
	union {
		struct adv_address own;
		struct sockaddr_in socket;
	} address;

	if (!endpoint->endpoint)
		return -FI_EOPBADSTATE;
	if (!endpoint->domain->sockets)
		adv_endpoint_address(endpoint->endpoint, &address.own);
	else if (own_socket(endpoint->endpoint, &address.socket))
		return complain(-FI_EIO);
	*length = address_bytes(endpoint->domain->sockets);
	if (room)
		memcpy(name, &address, min_u64(room, *length));
	return room < *length ? -FI_ETOOSMALL : 0;
}

static struct fi_ops fid_ops = FID_OPS(endpoint_close, endpoint_bind, endpoint_control);

static struct fi_ops_ep endpoint_ops = {
	.size = sizeof(endpoint_ops),
	.cancel = cancel,
	.getopt = get_option,
	.setopt = set_option,
	.tx_ctx = UNSUPPORTED,
	.rx_ctx = UNSUPPORTED,
	.rx_size_left = UNSUPPORTED,
	.tx_size_left = UNSUPPORTED,
};

static struct fi_ops_cm name_ops = {
	.size = sizeof(name_ops),
	.setname = UNSUPPORTED,
	.getname = get_name,
	.getpeer = UNSUPPORTED,
	.connect = UNSUPPORTED,
	.listen = UNSUPPORTED,
	.accept = UNSUPPORTED,
	.reject = UNSUPPORTED,
	.shutdown = UNSUPPORTED,
	.join = UNSUPPORTED,
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
		  void *context)
{
	struct endpoint *endpoint;
	struct name source = { 0 };

	if (!info || (info->ep_attr && info->ep_attr->type != FI_EP_RDM) ||
	    (info->src_addr && !name_read(info->src_addr, info->src_addrlen, &source)))
		return -FI_EINVAL;
	endpoint = malloc(sizeof(*endpoint));
	if (!endpoint)
		return -FI_ENOMEM;
	*endpoint = (struct endpoint){
		.fid = { .fid = { FI_CLASS_EP, context, &fid_ops },
			 .ops = &endpoint_ops,
			 .cm = &name_ops,
			 .msg = &message_ops,
			 .rma = &rma_ops,
			 .tagged = &tagged_ops,
			 .atomic = &atomic_ops },
		.transmit_flags = info->tx_attr ? info->tx_attr->op_flags & TRANSMIT_FLAGS : 0,
		.receive_flags = info->rx_attr ? info->rx_attr->op_flags & RECEIVE_FLAGS : 0,
		.directed = info->caps & FI_DIRECTED_RECV,
		.ordered = info->tx_attr && info->tx_attr->msg_order & WRITE_ORDER,
		.source = source,
		.multi_receive_min_bytes = DEFAULT_MULTI_RECEIVE_MIN_BYTES,
		.domain = container_of(domain, struct domain, fid),
	};
	endpoint->domain->users++;
	*fid = &endpoint->fid;
	return 0;
}
