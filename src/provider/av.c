/* Address vectors. */
#include <netdb.h>
#include <stdio.h>

#include "provider/provider.h"

/* A name is tried once when it is inserted, and otherwise when it is first used. */
#define GLANCE_NS (15 * ADV_MILLISECOND)
#define LOOK_UP_NS (30 * ADV_SECOND)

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
		if (av->entries[number].used && !av->entries[number].named)
			error = adv_endpoint_set_peer(created, number,
						      &av->entries[number].address);
	if (!error)
		endpoint->endpoint = created;
	pthread_mutex_unlock(&av->lock);
	return error;
}

/* The lowest free number, or a negative errno. */
static int add(struct av *av, const struct av_entry *entry)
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
	if (!entry->named && tell_endpoints(av, number, &entry->address)) {
		tell_endpoints(av, number, NULL);
		return -FI_EADDRNOTAVAIL;
	}
	av->entries[number] = *entry;
	av->count = max_u32(av->count, number + 1);
	av->first_free = number + 1;
	return (int)number;
}

/* The address's number, or a negative errno. */
static int insert(struct av *av, const void *bytes, size_t length)
{
	struct av_entry entry = { .used = true };
	struct adv_address found;
	struct name name;
	int number;

	entry.named = name_read(bytes, length, &name);
	if ((entry.named && !name.port) ||
	    (av->domain->sockets && !(entry.named && name_to_socket(&name, &entry.socket))))
		return -FI_EADDRNOTAVAIL;
	memcpy(&entry.address, entry.named ? &name : bytes, sizeof(entry.address));
	if (entry.named && !name_look_up(&name, GLANCE_NS, &found)) {
		entry.address = found;
		entry.named = false;
	}
	pthread_mutex_lock(&av->lock);
	number = add(av, &entry);
	pthread_mutex_unlock(&av->lock);
	return number;
}

/* Reports the outcome of the insertion at `index`, and returns 1 if it succeeded. */
static int report(int number, size_t index, fi_addr_t *numbers, uint64_t flags, int *errors)
{
	if (numbers)
		numbers[index] = number >= 0 ? (fi_addr_t)number : FI_ADDR_NOTAVAIL;
	if (flags & FI_SYNC_ERR && errors)
		errors[index] = number >= 0 ? 0 : -number;
	return number >= 0;
}

static int av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *numbers,
		     uint64_t flags, void *context)
{
	size_t length = address_bytes(av_of(fid)->domain->sockets);
	int added = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	for (size_t i = 0; i < count; i++)
		added += report(insert(av_of(fid), (const char *)addresses + i * length, length), i,
				numbers, flags, context);
	return added;
}

static int av_insert_range(struct fid_av *fid, const char *first_node, size_t nodes,
			   const char *first_service, size_t services, fi_addr_t *numbers,
			   uint64_t flags, void *context)
{
	char node[NI_MAXHOST], service[NI_MAXSERV];
	int added = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	if (!first_node || !first_service || nodes > ADV_PEERS_MAX || services > UINT16_MAX)
		return -FI_EINVAL;
	for (size_t i = 0; i < nodes * services; i++) {
		struct name name;
		bool known = name_count_on(first_node, i / services, node, sizeof(node)) &&
			     name_count_on(first_service, i % services, service, sizeof(service)) &&
			     !name_make(node, service, &name);

		added += report(known ? insert(av_of(fid), &name, sizeof(name)) : -FI_EADDRNOTAVAIL,
				i, numbers, flags, context);
	}
	return added;
}

static int av_insert_service(struct fid_av *fid, const char *node, const char *service,
			     fi_addr_t *number, uint64_t flags, void *context)
{
	return av_insert_range(fid, node, 1, service, 1, number, flags, context);
}

static bool is_used(const struct av *av, fi_addr_t number)
{
	return number < av->count && av->entries[number].used;
}

/* The lock is not held meanwhile, so another thread may do the same, or remove the entry. */
int av_resolve(struct av *av, uint32_t number)
{
	struct av_entry entry = { 0 };
	struct adv_address found;
	struct name name;
	int error;

	pthread_mutex_lock(&av->lock);
	if (is_used(av, number))
		entry = av->entries[number];
	pthread_mutex_unlock(&av->lock);
	if (!entry.named)
		return entry.used ? 0 : -EDESTADDRREQ;
	memcpy(&name, &entry.address, sizeof(name));
	error = name_look_up(&name, LOOK_UP_NS, &found);
	pthread_mutex_lock(&av->lock);
	if (!error && is_used(av, number) &&
	    !memcmp(&av->entries[number].address, &name, sizeof(name)) &&
	    !(error = tell_endpoints(av, number, &found)))
		av->entries[number] =
			(struct av_entry){ .address = found, .socket = entry.socket, .used = true };
	pthread_mutex_unlock(&av->lock);
	return error;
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
	bool sockets = av->domain->sockets, used;

	pthread_mutex_lock(&av->lock);
	used = is_used(av, number);
	if (used && *length)
		memcpy(address,
		       sockets ? (void *)&av->entries[number].socket : &av->entries[number].address,
		       min_u64(*length, address_bytes(sockets)));
	pthread_mutex_unlock(&av->lock);
	*length = address_bytes(sockets);
	return used ? 0 : -FI_EINVAL;
}

static const char *av_print(struct fid_av *fid, const void *address, char *text, size_t *length)
{
	size_t bytes = address_bytes(av_of(fid)->domain->sockets);
	char digits[2 * sizeof(struct adv_address) + 1];
	struct name name;

	if (name_read(address, bytes, &name)) {
		*length = 1 + (size_t)snprintf(text, *length, PROVIDER_NAME "://%s:%u", name.host,
					       ntohs(name.port));
		return text;
	}
	for (size_t i = 0; i < bytes; i++)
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
		.insertsvc = av_insert_service,
		.insertsym = av_insert_range,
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
