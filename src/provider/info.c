/* fi_getinfo(): what the provider offers, and whether that meets a program's hints. */
#include <dlfcn.h>
#include <stdio.h>

#include "provider/provider.h"

#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define TRANSMIT_CAPS (KINDS | FI_SEND | FI_READ | FI_WRITE | FI_FENCE)
#define RECEIVE_CAPS                                                                             \
	(KINDS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_MULTI_RECV | FI_DIRECTED_RECV | \
	 FI_SOURCE | FI_RMA_EVENT)
#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define ALL_CAPS (TRANSMIT_CAPS | RECEIVE_CAPS | DOMAIN_CAPS)
#define MESSAGE_SIDES (FI_SEND | FI_RECV)
#define MEMORY_SIDES (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define FREE_ORDER                                                                        \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | \
	 FI_ORDER_ATOMIC_WAW)
#define ORDER (FREE_ORDER | WRITE_ORDER)
#define TRANSMIT_DEPTH 1024
#define RECEIVE_DEPTH 65536
#define OBJECTS_MAX 1024
#define MESSAGE_BYTES_MAX (UINT64_C(1) << 47)

static bool fits_transmit(const struct fi_tx_attr *want)
{
	return !want ||
	       (!(want->caps & ~ALL_CAPS) && !(want->op_flags & ~TRANSMIT_FLAGS) &&
		!(want->msg_order & ~ORDER) && !want->comp_order &&
		want->inject_size <= ADV_INJECT_BYTES_MAX && want->size <= TRANSMIT_DEPTH &&
		want->iov_limit <= ADV_IOV_MAX && want->rma_iov_limit <= ADV_IOV_MAX);
}

static bool fits_receive(const struct fi_rx_attr *want)
{
	return !want || (!(want->caps & ~ALL_CAPS) && !(want->op_flags & ~RECEIVE_FLAGS) &&
			 !(want->msg_order & ~ORDER) && !want->comp_order &&
			 want->size <= RECEIVE_DEPTH && want->iov_limit <= ADV_IOV_MAX);
}

static bool fits_endpoint(const struct fi_ep_attr *want)
{
	return !want || ((want->type == FI_EP_UNSPEC || want->type == FI_EP_RDM) &&
			 !want->protocol && want->max_msg_size <= MESSAGE_BYTES_MAX &&
			 want->tx_ctx_cnt <= 1 && want->rx_ctx_cnt <= 1 && !want->auth_key_size &&
			 want->max_order_war_size <= ADV_ATOMIC_BYTES_MAX);
}

static bool fits_domain(const struct fi_domain_attr *want)
{
	return !want ||
	       (!(want->caps & ~DOMAIN_CAPS) && want->cq_data_size <= sizeof(uint64_t) &&
		want->mr_iov_limit <= 1 && want->max_ep_tx_ctx <= 1 && want->max_ep_rx_ctx <= 1 &&
		!want->max_ep_stx_ctx && !want->max_ep_srx_ctx && !want->auth_key_size &&
		want->threading <= FI_THREAD_ENDPOINT && want->av_type <= FI_AV_TABLE &&
		want->resource_mgmt <= FI_RM_ENABLED);
}

/* The two old modes stand alone, and are not bits among the others. */
static bool fits_registration(const struct fi_domain_attr *want)
{
	return !want || !(want->mr_mode & (FI_MR_BASIC | FI_MR_SCALABLE)) ||
	       (want->mr_mode & ~FI_MR_LOCAL) == FI_MR_BASIC || want->mr_mode == FI_MR_SCALABLE;
}

static bool fits(const struct fi_info *want)
{
	bool sockets = format_is_socket(want->addr_format);

	return !(want->caps & ~ALL_CAPS) && (sockets || want->addr_format == FI_FORMAT_UNSPEC) &&
	       (!want->src_addr || want->src_addrlen == address_bytes(sockets)) &&
	       (!want->dest_addr || want->dest_addrlen == address_bytes(sockets)) &&
	       fits_transmit(want->tx_attr) && fits_receive(want->rx_attr) &&
	       fits_endpoint(want->ep_attr) && fits_domain(want->domain_attr) &&
	       fits_registration(want->domain_attr);
}

/* A kind of operation that is asked for without its sides gets them all. */
static uint64_t caps_for(uint64_t caps)
{
	if (!caps)
		return ALL_CAPS & ~FI_DIRECTED_RECV;
	if (!(caps & KINDS))
		caps |= KINDS;
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & MESSAGE_SIDES))
		caps |= MESSAGE_SIDES;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & MEMORY_SIDES))
		caps |= MEMORY_SIDES;
	return caps | DOMAIN_CAPS;
}

/* No mode is needed, but a program of the old kind gets the one that it names. */
static int registration_for(uint32_t version, int offered)
{
	if (offered & (FI_MR_BASIC | FI_MR_SCALABLE))
		return offered & (FI_MR_BASIC | FI_MR_SCALABLE);
	return version < FI_VERSION(1, 5) ? FI_MR_SCALABLE : 0;
}

static void describe_domain(struct fi_domain_attr *domain, uint32_t version,
			    const struct fi_domain_attr *want)
{
	domain->threading = want->threading ?: FI_THREAD_SAFE;
	domain->control_progress = want->control_progress ?: FI_PROGRESS_AUTO;
	domain->data_progress = want->data_progress ?: FI_PROGRESS_AUTO;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->av_type = want->av_type;
	domain->mr_mode = registration_for(version, want->mr_mode);
	domain->mr_key_size = domain->cq_data_size = sizeof(uint64_t);
	domain->cq_cnt = domain->ep_cnt = domain->cntr_cnt = OBJECTS_MAX;
	domain->tx_ctx_cnt = domain->rx_ctx_cnt = OBJECTS_MAX;
	domain->max_ep_tx_ctx = domain->max_ep_rx_ctx = domain->mr_iov_limit = 1;
	domain->caps = DOMAIN_CAPS;
	domain->mr_cnt = 1U << 20;
}

static bool wants_order(const struct fi_info *want)
{
	return (want->tx_attr && want->tx_attr->msg_order & WRITE_ORDER) ||
	       (want->rx_attr && want->rx_attr->msg_order & WRITE_ORDER) ||
	       (want->ep_attr && max_u64(want->ep_attr->max_order_raw_size,
					 want->ep_attr->max_order_waw_size) > ADV_ATOMIC_BYTES_MAX);
}

static void describe(struct fi_info *info, uint32_t version, const struct fi_info *hints)
{
	const struct fi_info *want = hints ?: &(const struct fi_info){ 0 };
	struct fi_ep_attr *endpoint = info->ep_attr;
	bool ordered = !hints || wants_order(hints);

	info->caps = hints ? caps_for(want->caps) : ALL_CAPS;
	info->tx_attr->caps = info->caps & TRANSMIT_CAPS;
	info->tx_attr->op_flags = want->tx_attr ? want->tx_attr->op_flags : 0;
	info->tx_attr->msg_order = info->rx_attr->msg_order = ordered ? ORDER : FREE_ORDER;
	info->tx_attr->inject_size = ADV_INJECT_BYTES_MAX;
	info->tx_attr->size = TRANSMIT_DEPTH;
	info->tx_attr->iov_limit = info->tx_attr->rma_iov_limit = ADV_IOV_MAX;
	info->rx_attr->caps = info->caps & RECEIVE_CAPS;
	info->rx_attr->op_flags = want->rx_attr ? want->rx_attr->op_flags : 0;
	info->rx_attr->size = RECEIVE_DEPTH;
	info->rx_attr->iov_limit = ADV_IOV_MAX;

	endpoint->type = FI_EP_RDM;
	endpoint->protocol_version = 2;
	endpoint->max_msg_size = MESSAGE_BYTES_MAX;
	endpoint->max_order_raw_size = endpoint->max_order_waw_size =
		ordered ? MESSAGE_BYTES_MAX : ADV_ATOMIC_BYTES_MAX;
	endpoint->max_order_war_size = ADV_ATOMIC_BYTES_MAX;
	/* Sixty-four fields of one bit, so that any mask will do. */
	endpoint->mem_tag_format =
		(want->ep_attr ? want->ep_attr->mem_tag_format : 0) ?: UINT64_C(0xaaaaaaaaaaaaaaaa);
	endpoint->tx_ctx_cnt = endpoint->rx_ctx_cnt = 1;
	describe_domain(info->domain_attr, version,
			want->domain_attr ?: &(const struct fi_domain_attr){ 0 });
}

/* The structs have grown with libfabric, and the version that we were linked to makes old ones. */
static struct fi_info *allocate(void)
{
	struct fi_info *(*duplicate)(const struct fi_info *) = dlsym(RTLD_DEFAULT, "fi_dupinfo");

	return duplicate ? duplicate(NULL) : fi_allocinfo();
}

/* What a program asks for, and the offers so far. */
struct inquiry {
	uint32_t version;
	const struct fi_info *hints;
	const char *domain; /* NULL for any */
	bool sockets;
	struct name source;
	const void *destination; /* NULL if there is none */
	struct fi_info *first, **end;
};

/* With `sockets`, the address is a name that can be spelt as one. */
static void *copy_address(const void *address, bool sockets, size_t *length)
{
	void *copy = malloc(address_bytes(sockets));
	struct sockaddr_in socket;

	*length = address_bytes(sockets);
	if (sockets && name_to_socket(address, &socket))
		address = &socket;
	return copy ? memcpy(copy, address, *length) : NULL;
}

/* Nothing says that two domains reach each other, so each is a fabric of its own. */
static int offer(struct inquiry *inquiry, const char *name, bool first)
{
	const struct fi_fabric_attr *fabric = inquiry->hints ? inquiry->hints->fabric_attr : NULL;
	struct fi_info *info;

	if (fabric && fabric->name && strcmp(fabric->name, name) != 0)
		return 0;
	info = allocate();
	if (!info)
		return -FI_ENOMEM;
	if (first && inquiry->first) {
		info->next = inquiry->first;
		inquiry->first = info;
	} else {
		*inquiry->end = info;
		inquiry->end = &info->next;
	}
	describe(info, inquiry->version, inquiry->hints);
	info->domain_attr->name = strdup(name);
	info->fabric_attr->name = strdup(name);
	info->addr_format = inquiry->sockets ? FI_SOCKADDR_IN : FI_FORMAT_UNSPEC;
	info->src_addr = copy_address(&inquiry->source, inquiry->sockets, &info->src_addrlen);
	if (inquiry->destination)
		info->dest_addr =
			copy_address(inquiry->destination, inquiry->sockets, &info->dest_addrlen);
	return info->src_addr && info->domain_attr->name && info->fabric_attr->name &&
			       (!inquiry->destination || info->dest_addr)
		       ? 0
		       : -FI_ENOMEM;
}

/* The first active port goes by the device's name, and the others by NAME:PORT. */
static int offer_device(struct inquiry *inquiry, const char *device_name,
			const struct adv_device_info *routed)
{
	char name[IBV_SYSFS_NAME_MAX + sizeof(":255")];
	int error = 0;

	for (uint32_t port = 0, last = 0; !error && port <= last; port++) {
		const struct adv_device_info *info;
		struct adv_device *device;

		snprintf(name, sizeof(name), port ? "%s:%u" : "%s", device_name, port);
		if (domain_open_device(name, &device)) {
			complain(0);
			continue;
		}
		info = adv_device_query(device);
		port = info->port;
		last = info->limits->phys_port_cnt;
		/* iWARP has no UD. */
		if (info->context->device->transport_type != IBV_TRANSPORT_IWARP &&
		    (!inquiry->domain || !strcmp(inquiry->domain, name)))
			error = offer(inquiry, name,
				      routed && routed->port == port &&
					      !strcmp(routed->name, device_name));
		adv_device_close(device);
	}
	return error;
}

/* Within one host any device will do, and both ends must come to the same one. */
static struct adv_device *open_routed(const struct inquiry *inquiry)
{
	struct name name = inquiry->source;
	struct adv_device *device = NULL;

	if (!*name.host &&
	    (!inquiry->destination || !name_read(inquiry->destination, sizeof(name), &name)))
		return NULL;
	if (*name.host && strncmp(name.host, "127.", 4) != 0 && strcmp(name.host, "::1") != 0 &&
	    adv_device_open(ADV_OPTIONS(adv_device_options, .host = name.host), &device))
		complain(0);
	return device;
}

static int offer_all(struct inquiry *inquiry)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct adv_device *routed = open_routed(inquiry);
	int error = 0;

	for (size_t i = 0; !error && devices && devices[i]; i++)
		error = offer_device(inquiry, ibv_get_device_name(devices[i]),
				     routed ? adv_device_query(routed) : NULL);
	adv_device_close(routed);
	if (devices)
		ibv_free_device_list(devices);
	return error;
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info)
{
	struct inquiry inquiry = {
		.version = version,
		.hints = hints,
		.domain = hints && hints->domain_attr ? hints->domain_attr->name : NULL,
		.sockets = hints && format_is_socket(hints->addr_format),
		.destination = hints ? hints->dest_addr : NULL,
		.end = &inquiry.first,
	};
	struct name given, hinted;
	int error;

	if ((hints && !fits(hints)) || name_make(node, service, &given) ||
	    (inquiry.sockets && !name_to_socket(&given, &(struct sockaddr_in){ 0 })) ||
	    (hints && hints->src_addr &&
	     !name_read(hints->src_addr, hints->src_addrlen, &inquiry.source)))
		return -FI_ENODATA;
	if (inquiry.sockets && inquiry.destination) {
		if (!name_read(inquiry.destination, address_bytes(true), &hinted))
			return -FI_ENODATA;
		inquiry.destination = &hinted;
	}
	if ((node || service) && flags & FI_SOURCE)
		inquiry.source = given;
	else if (node || service)
		inquiry.destination = &given;
	error = offer_all(&inquiry);
	if (error) {
		fi_freeinfo(inquiry.first);
		return error;
	}
	if (!inquiry.first)
		return complain_of("no RDMA device with UD QPs fits; `adverb devices` lists them",
				   -FI_ENODATA);
	*info = inquiry.first;
	return 0;
}
