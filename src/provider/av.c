/* Address vectors. */
#include <stdio.h>

#include "provider/provider.h"

static struct av *av_of(struct fid_av *fid)
{
	return container_of(fid, struct av, fid);
}

/* With a NULL address it cannot fail. */
static int tell_endpoints(struct av *av, uint32_t number, const struct adv_address *address)
{
	list_for_each(node, &av->endpoints) {
		struct adv_endpoint *endpoint =
			container_of(node, struct endpoint, av_node)->endpoint;
		int error = endpoint ? adv_endpoint_set_peer(endpoint, number, address) : 0;

		if (error)
			return complain(error);
	}
	return 0;
}

int av_introduce(struct av *av, struct endpoint *endpoint, struct adv_endpoint *created)
{
	int error = 0;

	pthread_mutex_lock(&av->lock);
	for (uint32_t number = 0; number < av->count && !error; number++)
		if (av->entries[number].used)
			error = adv_endpoint_set_peer(created, number,
						      &av->entries[number].address);
	if (!error)
		endpoint->endpoint = created;
	pthread_mutex_unlock(&av->lock);
	return error;
}

/* The lowest free number, or a negative errno. */
static int add(struct av *av, const struct adv_address *address)
{
	uint32_t number = av->first_free;

	while (number < av->count && av->entries[number].used)
		number++;
	if (number == ADV_PEERS_MAX)
		return -FI_ENOSPC;
	if (number == av->capacity) {
		uint32_t capacity = max_u32(16, 2 * av->capacity);
		struct av_entry *entries = reallocarray(av->entries, capacity, sizeof(*entries));

		if (!entries)
			return -FI_ENOMEM;
		av->entries = entries;
		av->capacity = capacity;
	}
	if (tell_endpoints(av, number, address)) {
		tell_endpoints(av, number, NULL);
		return -FI_EADDRNOTAVAIL;
	}
	av->entries[number] = (struct av_entry){ *address, true };
	av->count = max_u32(av->count, number + 1);
	av->first_free = number + 1;
	return (int)number;
}

static int av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *numbers,
		     uint64_t flags, void *context)
{
	struct av *av = av_of(fid);
	int added = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	pthread_mutex_lock(&av->lock);
	for (size_t i = 0; i < count; i++) {
		int number = add(av, (const struct adv_address *)addresses + i);

		added += number >= 0;
		if (numbers)
			numbers[i] = number >= 0 ? (fi_addr_t)number : FI_ADDR_NOTAVAIL;
		if (flags & FI_SYNC_ERR && context)
			((int *)context)[i] = number >= 0 ? 0 : -number;
	}
	pthread_mutex_unlock(&av->lock);
	return added;
}

static bool is_used(const struct av *av, fi_addr_t number)
{
	return number < av->count && av->entries[number].used;
}

static int av_remove(struct fid_av *fid, fi_addr_t *numbers, size_t count, uint64_t flags)
{
	struct av *av = av_of(fid);
	int error = 0;

	if (flags)
		return -FI_EBADFLAGS;
	pthread_mutex_lock(&av->lock);
	for (size_t i = 0; i < count; i++) {
		if (!is_used(av, numbers[i])) {
			error = -FI_EINVAL;
			continue;
		}
		tell_endpoints(av, (uint32_t)numbers[i], NULL);
		av->entries[numbers[i]].used = false;
		av->first_free = min_u32(av->first_free, (uint32_t)numbers[i]);
	}
	pthread_mutex_unlock(&av->lock);
	return error;
}

static int av_lookup(struct fid_av *fid, fi_addr_t number, void *address, size_t *length)
{
	struct av *av = av_of(fid);
	bool used;

	pthread_mutex_lock(&av->lock);
	used = is_used(av, number);
	if (used && *length)
		memcpy(address, &av->entries[number].address,
		       min_u64(*length, sizeof(struct adv_address)));
	pthread_mutex_unlock(&av->lock);
	*length = sizeof(struct adv_address);
	return used ? 0 : -FI_EINVAL;
}

static const char *av_print(UNUSED struct fid_av *fid, const void *address, char *text,
			    size_t *length)
{
	char digits[2 * sizeof(struct adv_address) + 1];

	for (size_t i = 0; i < sizeof(struct adv_address); i++)
		snprintf(digits + 2 * i, 3, "%02x", ((const uint8_t *)address)[i]);
	*length = 1 + (size_t)snprintf(text, *length, PROVIDER_NAME "://%s", digits);
	return text;
}

static int av_close(struct fid *fid)
{
	struct av *av = container_of(fid, struct av, fid.fid);

	if (!list_empty(&av->endpoints))
		return -FI_EBUSY;
	av->domain->users--;
	pthread_mutex_destroy(&av->lock);
	free(av->entries);
	free(av);
	return 0;
}

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(av_close, UNSUPPORTED, UNSUPPORTED);
	static struct fi_ops_av ops = {
		.size = sizeof(ops),
		.insert = av_insert,
		.insertsvc = UNSUPPORTED,
		.insertsym = UNSUPPORTED,
		.remove = av_remove,
		.lookup = av_lookup,
		.straddr = av_print,
		.av_set = UNSUPPORTED,
	};
	struct av *av;

	if (!attr || attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC)
		return -FI_ENOSYS;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	attr->type = attr->type ?: FI_AV_TABLE;
	av->fid = (struct fid_av){ { FI_CLASS_AV, context, &fid_ops }, &ops };
	av->domain = container_of(domain, struct domain, fid);
	av->domain->users++;
	pthread_mutex_init(&av->lock, NULL);
	list_init(&av->endpoints);
	*fid = &av->fid;
	return 0;
}
