/* Waiting for queues and counters from outside: their descriptors, and poll sets. */
#include "provider/provider.h"

struct poll_set {
	struct fid_poll fid;
	struct domain *domain;
	pthread_mutex_t lock;
	struct list members;
};

struct member {
	struct list node;
	struct fid *fid;
	struct adv_counts told; /* of a counter */
};

int wait_object_for(enum fi_wait_obj wanted)
{
	if (wanted == FI_WAIT_UNSPEC)
		return FI_WAIT_FD;
	return wanted == FI_WAIT_NONE || wanted == FI_WAIT_FD || wanted == FI_WAIT_YIELD
		       ? (int)wanted
		       : -FI_ENOSYS;
}

int wait_control(struct fid *fid, enum fi_wait_obj wait_object, int (*get_fd)(struct fid *fid),
		 int command, void *argument)
{
	int fd;

	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)argument = wait_object;
		return 0;
	}
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	if (wait_object != FI_WAIT_FD)
		return -FI_ENODATA;
	fd = get_fd(fid);
	if (fd < 0)
		return complain(fd);
	*(int *)argument = fd;
	return 0;
}

static struct cq *cq_of(struct fid *fid)
{
	return container_of(fid, struct cq, fid.fid);
}

static struct counter *counter_of(struct fid *fid)
{
	return container_of(fid, struct counter, fid.fid);
}

/* A descriptor is readable for as long as its object has news, so sleeping is always safe. */
int try_wait(UNUSED struct fid_fabric *fabric, struct fid **fids, int count)
{
	for (int i = 0; i < count; i++) {
		if (fids[i]->fclass == FI_CLASS_CQ)
			adv_domain_hand_over(cq_of(fids[i])->domain->domain);
		else if (fids[i]->fclass == FI_CLASS_CNTR)
			adv_domain_hand_over(counter_of(fids[i])->domain->domain);
		else if (fids[i]->fclass != FI_CLASS_EQ)
			return -FI_EINVAL;
		else if (eq_is_ready(fids[i]))
			return -FI_EAGAIN;
	}
	return 0;
}

static bool has_news(struct member *member)
{
	struct adv_counts before = member->told;

	if (member->fid->fclass == FI_CLASS_CQ)
		return adv_queue_count(cq_of(member->fid)->queue);
	member->told = adv_counter_read(counter_of(member->fid)->counter);
	return member->told.successes != before.successes ||
	       member->told.failures != before.failures;
}

/* Whoever is reported goes to the back, so that a short array starves no member. */
static int poll_members(struct fid_poll *fid, void **contexts, int room)
{
	struct poll_set *set = container_of(fid, struct poll_set, fid);
	struct list reported;
	int count = 0;

	list_init(&reported);
	pthread_mutex_lock(&set->lock);
	list_for_each(node, &set->members) {
		struct member *member = container_of(node, struct member, node);

		if (count >= room || !has_news(member))
			continue;
		contexts[count++] = member->fid->context;
		list_remove(node);
		list_append(&reported, node);
	}
	list_for_each(node, &reported)
		list_append(&set->members, node);
	pthread_mutex_unlock(&set->lock);
	return count;
}

static atomic_uint *users_of(struct fid *fid)
{
	return fid->fclass == FI_CLASS_CQ ? &cq_of(fid)->users : &counter_of(fid)->users;
}

static int poll_add(struct fid_poll *fid, struct fid *added, uint64_t flags)
{
	struct poll_set *set = container_of(fid, struct poll_set, fid);
	struct member *member;

	if (flags)
		return -FI_EBADFLAGS;
	if (added->fclass != FI_CLASS_CQ && added->fclass != FI_CLASS_CNTR)
		return -FI_EINVAL;
	member = malloc(sizeof(*member));
	if (!member)
		return -FI_ENOMEM;
	*member = (struct member){ .fid = added };
	++*users_of(added);
	pthread_mutex_lock(&set->lock);
	list_append(&set->members, &member->node);
	pthread_mutex_unlock(&set->lock);
	return 0;
}

static int poll_remove(struct fid_poll *fid, struct fid *removed, UNUSED uint64_t flags)
{
	struct poll_set *set = container_of(fid, struct poll_set, fid);
	int error = -FI_ENOENT;

	pthread_mutex_lock(&set->lock);
	list_for_each(node, &set->members) {
		struct member *member = container_of(node, struct member, node);

		if (member->fid != removed)
			continue;
		--*users_of(removed);
		list_remove(node);
		free(member);
		error = 0;
	}
	pthread_mutex_unlock(&set->lock);
	return error;
}

static int poll_close(struct fid *fid)
{
	struct poll_set *set = container_of(fid, struct poll_set, fid.fid);

	list_for_each(node, &set->members) {
		struct member *member = container_of(node, struct member, node);

		--*users_of(member->fid);
		free(member);
	}
	pthread_mutex_destroy(&set->lock);
	set->domain->users--;
	free(set);
	return 0;
}

int poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **fid)
{
	static struct fi_ops fid_ops = FID_OPS(poll_close, UNSUPPORTED, UNSUPPORTED);
	static struct fi_ops_poll ops = {
		.size = sizeof(ops),
		.poll = poll_members,
		.poll_add = poll_add,
		.poll_del = poll_remove,
	};
	struct poll_set *set;

	if (attr && attr->flags)
		return -FI_EBADFLAGS;
	set = malloc(sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	set->fid = (struct fid_poll){ { FI_CLASS_POLL, NULL, &fid_ops }, &ops };
	set->domain = container_of(domain, struct domain, fid);
	set->domain->users++;
	pthread_mutex_init(&set->lock, NULL);
	list_init(&set->members);
	*fid = &set->fid;
	return 0;
}
