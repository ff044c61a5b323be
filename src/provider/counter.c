/* Counters. */
#include "provider/provider.h"

static struct adv_counter *counter_of(struct fid_cntr *fid)
{
	return container_of(fid, struct counter, fid)->counter;
}

static uint64_t read_successes(struct fid_cntr *fid)
{
	return adv_counter_read(counter_of(fid)).successes;
}

static uint64_t read_failures(struct fid_cntr *fid)
{
	return adv_counter_read(counter_of(fid)).failures;
}

static int add_successes(struct fid_cntr *fid, uint64_t value)
{
	return adv_counter_change(counter_of(fid), ADV_ADD_SUCCESSES, value);
}

static int set_successes(struct fid_cntr *fid, uint64_t value)
{
	return adv_counter_change(counter_of(fid), ADV_SET_SUCCESSES, value);
}

static int add_failures(struct fid_cntr *fid, uint64_t value)
{
	return adv_counter_change(counter_of(fid), ADV_ADD_FAILURES, value);
}

static int set_failures(struct fid_cntr *fid, uint64_t value)
{
	return adv_counter_change(counter_of(fid), ADV_SET_FAILURES, value);
}

static int counter_wait(struct fid_cntr *fid, uint64_t successes, int timeout_ms)
{
	int error;

	do
		error = adv_counter_wait(counter_of(fid), successes, timeout_of(timeout_ms));
	while (timeout_ms < 0 && (error == -ETIMEDOUT || error == -EINTR));
	return error == -EIO ? -FI_EAVAIL : error;
}

static int counter_fd(struct fid *fid)
{
	return adv_counter_fd(container_of(fid, struct counter, fid.fid)->counter);
}

static int counter_control(struct fid *fid, int command, void *argument)
{
	return wait_control(fid, container_of(fid, struct counter, fid.fid)->wait_object,
			    counter_fd, command, argument);
}

static int counter_close(struct fid *fid)
{
	struct counter *counter = container_of(fid, struct counter, fid.fid);

	if (counter->users || adv_counter_destroy(counter->counter))
		return -FI_EBUSY;
	counter->domain->users--;
	free(counter);
	return 0;
}

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context)
{
	static struct fi_ops fid_ops = FID_OPS(counter_close, UNSUPPORTED, counter_control);
	static struct fi_ops_cntr ops = {
		.size = sizeof(ops),
		.read = read_successes,
		.readerr = read_failures,
		.add = add_successes,
		.set = set_successes,
		.wait = counter_wait,
		.adderr = add_failures,
		.seterr = set_failures,
	};
	struct counter *counter;
	int error;

	if (attr && (attr->events != FI_CNTR_EVENTS_COMP || attr->flags ||
		     wait_object_for(attr->wait_obj) < 0))
		return -FI_ENOSYS;
	counter = calloc(1, sizeof(*counter));
	if (!counter)
		return -FI_ENOMEM;
	counter->domain = container_of(domain, struct domain, fid);
	error = adv_counter_create(counter->domain->domain, &counter->counter);
	if (error) {
		free(counter);
		return complain(error);
	}
	counter->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &fid_ops }, &ops };
	counter->wait_object = attr ? wait_object_for(attr->wait_obj) : FI_WAIT_NONE;
	counter->domain->users++;
	*fid = &counter->fid;
	return 0;
}
