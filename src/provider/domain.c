/* Domains and memory regions. */
#include <stdio.h>

#include "provider/provider.h"

struct region {
	struct fid_mr fid;
	struct domain *domain;
	struct adv_region *region; /* NULL if peers have no access */
	struct adv_region_options options;
};

static int region_close(struct fid *fid)
{
	struct region *region = container_of(fid, struct region, fid.fid);

	adv_region_destroy(region->region);
	region->domain->users--;
	free(region);
	return 0;
}

/* A region gets its counter when it is made, so it is made again, with the same key. */
static int region_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct region *region = container_of(fid, struct region, fid.fid);
	struct counter *counter = container_of(other, struct counter, fid.fid);

	if (other->fclass == FI_CLASS_EP)
		return 0;
	if (other->fclass != FI_CLASS_CNTR || counter->domain != region->domain ||
	    !region->region || region->options.writes)
		return -FI_EINVAL;
	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	region->options.writes = counter->counter;
	region->options.key = region->fid.key;
	region->options.flags |= ADV_REGION_OWN_KEY;
	adv_region_destroy(region->region);
	region->region = NULL;
	return (int)outcome(
		adv_region_create(region->domain->domain, &region->options, &region->region));
}

/* It is enabled from the start. */
static int region_control(UNUSED struct fid *fid, int command, UNUSED void *argument)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static int register_memory(struct fid *fid, const void *memory, size_t length, uint64_t access,
			   UNUSED uint64_t offset, uint64_t key, uint64_t flags,
			   struct fid_mr **result, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(region_close, region_bind, region_control);
	struct domain *domain = container_of(fid, struct domain, fid.fid);
	struct adv_region_options options = {
		.size = sizeof(options),
		.memory = (void *)memory,
		.length = length,
		.address = domain->virtual_addresses ? (uintptr_t)memory : 0,
		.key = key,
		.flags = (access & FI_REMOTE_READ ? ADV_REGION_READ : 0) |
			 (access & FI_REMOTE_WRITE ? ADV_REGION_WRITE : 0) |
			 (domain->own_keys ? ADV_REGION_OWN_KEY : 0),
	};
	struct region *region;
	int error = 0;

	if (flags & (FI_RMA_PMEM | FI_HMEM_DEVICE_ONLY))
		return -FI_EBADFLAGS;
	region = calloc(1, sizeof(*region));
	if (!region)
		return -FI_ENOMEM;
	if (access & (FI_REMOTE_READ | FI_REMOTE_WRITE))
		error = adv_region_create(domain->domain, &options, &region->region);
	if (error) {
		free(region);
		return complain(error == -EEXIST ? -FI_ENOKEY : error);
	}
	region->fid =
		(struct fid_mr){ { FI_CLASS_MR, context, &fid_ops },
				 .key = region->region ? adv_region_key(region->region) : key };
	region->domain = domain;
	region->options = options;
	domain->users++;
	*result = &region->fid;
	return 0;
}

static int register_list(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
			 uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
			 void *context)
{
	if (count != 1)
		return -FI_EINVAL;
	return register_memory(fid, iov->iov_base, iov->iov_len, access, offset, key, flags, result,
			       context);
}

static int register_described(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			      struct fid_mr **result)
{
	return register_list(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
			     attr->requested_key, flags, result, attr->context);
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = container_of(fid, struct domain, fid.fid);

	if (domain->users)
		return -FI_EBUSY;
	adv_domain_destroy(domain->domain);
	adv_device_close(domain->device);
	domain->fabric->users--;
	free(domain);
	return 0;
}

/* A domain has no events of its own, and registers at once. */
static int domain_bind(UNUSED struct fid *fid, struct fid *other, uint64_t flags)
{
	if (other->fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	return flags ? -FI_EBADFLAGS : 0;
}

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, domain_bind, UNSUPPORTED);

static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = av_open,
	.cq_open = cq_open,
	.endpoint = endpoint_open,
	.scalable_ep = UNSUPPORTED,
	.cntr_open = counter_open,
	.poll_open = poll_open,
	.stx_ctx = UNSUPPORTED,
	.srx_ctx = UNSUPPORTED,
	.query_atomic = atomic_query,
	.query_collective = UNSUPPORTED,
	.endpoint2 = UNSUPPORTED,
};

static struct fi_ops_mr region_ops = {
	.size = sizeof(region_ops),
	.reg = register_memory,
	.regv = register_list,
	.regattr = register_described,
};

int domain_open_device(const char *name, struct adv_device **device)
{
	const char *colon = name ? strrchr(name, ':') : NULL;
	char own[IBV_SYSFS_NAME_MAX];

	if (colon)
		snprintf(own, sizeof(own), "%.*s", (int)(colon - name), name);
	return adv_device_open(
		ADV_OPTIONS(adv_device_options, .name = colon ? own : name,
			    .port = colon ? (uint32_t)strtoul(colon + 1, NULL, 10) : 0),
		device);
}

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context)
{
	struct domain *domain;
	int error, mode;

	if (!info || !info->domain_attr)
		return -FI_EINVAL;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	error = domain_open_device(info->domain_attr->name, &domain->device)
			?: adv_domain_create(
				   ADV_OPTIONS(adv_domain_options, .device = domain->device),
				   &domain->domain);
	if (error) {
		complain(error);
		adv_device_close(domain->device);
		free(domain);
		return error;
	}
	mode = info->domain_attr->mr_mode;
	domain->sockets = format_is_socket(info->addr_format);
	domain->virtual_addresses = mode & (FI_MR_BASIC | FI_MR_VIRT_ADDR);
	domain->own_keys = !(mode & (FI_MR_BASIC | FI_MR_PROV_KEY));
	domain->fid = (struct fid_domain){ { FI_CLASS_DOMAIN, context, &domain_fid_ops },
					   &domain_ops,
					   &region_ops };
	domain->fabric = container_of(fabric, struct fabric, fid);
	domain->fabric->users++;
	*fid = &domain->fid;
	return 0;
}
