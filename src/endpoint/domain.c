/* Makes and destroys domains, and the regions that peers may reach in them. */
#include "endpoint/domain.h"

#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/thread.h"
#include "common/options.h"

#define DEFAULT_SPIN_NS (100 * NS_PER_US)
#define REGION_FLAGS (ADV_REGION_READ | ADV_REGION_WRITE | ADV_REGION_OWN_KEY)

struct adv_region {
	struct adv_domain *domain;
	struct adv_counter *counter;
	struct region region;
};

static int start_stand_in(struct adv_domain *domain)
{
	int result = thread_spawn(&domain->stand_in, domain_stand_in, domain);

	return result ? fail_verbs(result, "cannot start the domain's thread") : 0;
}

static int domain_free(struct adv_domain *domain)
{
	int error = adv_engine_destroy(domain->engine);

	if (domain->bell_fd >= 0)
		close(domain->bell_fd);
	index_close(&domain->regions);
	free(domain);
	return error;
}

int adv_domain_create(const struct adv_domain_options *given, struct adv_domain **result)
{
	struct adv_domain_options options;
	struct adv_domain *domain;
	int error =
		options_copy(&options, sizeof(options), given) ?: timeout_check(options.spin_ns);

	if (error)
		return error;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return fail_no_memory();
	list_init(&domain->endpoints);
	list_init(&domain->beacons);
	domain->spin_ns = options.spin_ns ?: DEFAULT_SPIN_NS;
	biased_lock_enable(&domain->lock);
	domain->bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (domain->bell_fd < 0)
		error = fail_errno("cannot make the domain's eventfd");
	else if (!index_open(&domain->regions))
		error = fail_no_memory();
	else
		error = adv_engine_create(ADV_OPTIONS(adv_engine_options, .device = options.device),
					  &domain->engine)
				?: start_stand_in(domain);
	if (error)
		domain_free(domain);
	else
		*result = domain;
	return error;
}

int adv_domain_destroy(struct adv_domain *domain)
{
	uint32_t objects;

	if (!domain)
		return 0;
	domain_enter(domain);
	objects = domain->objects;
	domain->stopping = !objects;
	domain->changed = true;
	domain_leave(domain);
	if (objects)
		return fail(
			-EBUSY,
			"the domain still has %u endpoints, queues, counters or regions; destroy "
			"them first",
			objects);
	adv_domain_hand_over(domain);
	pthread_join(domain->stand_in, NULL);
	return domain_free(domain);
}

void domain_adopt(struct adv_domain *domain)
{
	domain_enter(domain);
	domain->objects++;
	domain_leave(domain);
}

int domain_disown(struct adv_domain *domain, const uint32_t *users, struct beacon *beacon)
{
	bool used;

	domain_enter(domain);
	used = *users;
	domain->objects -= !used;
	if (!used && beacon->fd >= 0) {
		list_remove(&beacon->node);
		close(beacon->fd);
		domain->audience--;
	}
	domain_leave(domain);
	return used ? fail(-EBUSY, "an endpoint or a region still uses it; destroy that first") : 0;
}

static int enter_region(struct adv_domain *domain, struct region *region, bool chosen, uint64_t key)
{
	if (chosen && index_find(&domain->regions, key, 0))
		return fail(-EEXIST, "the domain has a region with the key %#llx already",
			    (unsigned long long)key);
	/* All ones is how libfabric says that there is no key. */
	for (; !chosen; chosen = key != UINT64_MAX && !index_find(&domain->regions, key, 0))
		if (getrandom(&key, sizeof(key), 0) != sizeof(key))
			return fail_errno("cannot draw a random key");
	index_add(&domain->regions, &region->entry, key, 0);
	domain->objects++;
	return 0;
}

int adv_region_create(struct adv_domain *domain, const struct adv_region_options *given,
		      struct adv_region **result)
{
	struct adv_region_options options;
	struct adv_region *region;
	int error = options_copy(&options, sizeof(options), given);

	if (error)
		return error;
	if (options.flags & ~(uint64_t)REGION_FLAGS)
		return fail(-EINVAL, "the region has unknown flags");
	if ((options.length && !options.memory) || options.length > ~(uintptr_t)options.memory ||
	    options.length > ~options.address)
		return fail(-EINVAL, "a region needs memory, and must end below 2^64");
	if (options.writes && options.writes->domain != domain)
		return fail(-EINVAL, "a region's counter must be of its domain");
	region = malloc(sizeof(*region));
	if (!region)
		return fail_no_memory();
	*region = (struct adv_region){
		.domain = domain,
		.counter = options.writes,
		.region = { .memory = options.memory,
			    .length = options.length,
			    .writes = options.writes ? &options.writes->counts : NULL,
			    .address = options.address,
			    .flags = (uint32_t)options.flags },
	};
	domain_enter(domain);
	error = enter_region(domain, &region->region, options.flags & ADV_REGION_OWN_KEY,
			     options.key);
	if (!error && region->counter)
		region->counter->users++;
	domain_leave(domain);
	if (error)
		free(region);
	else
		*result = region;
	return error;
}

uint64_t adv_region_key(const struct adv_region *region)
{
	return region->region.entry.key;
}

void adv_region_destroy(struct adv_region *region)
{
	struct adv_domain *domain;

	if (!region)
		return;
	domain = region->domain;
	domain_enter(domain);
	index_remove(&domain->regions, &region->region.entry);
	list_for_each(node, &domain->endpoints)
		if (region->region.users)
			protocol_revoke(&container_of(node, struct adv_endpoint, node)->protocol,
					&region->region);
	if (region->counter)
		region->counter->users--;
	domain->objects--;
	domain->changed = true;
	domain_leave(domain);
	free(region);
}
