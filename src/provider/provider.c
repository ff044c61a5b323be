/* What libfabric loads, and the fabric. */
#include "provider/provider.h"

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

static struct fi_provider provider = {
	.version = FI_VERSION(0, 1),
	.name = PROVIDER_NAME,
	.getinfo = info_get,
	.fabric = fabric_open,
};

ssize_t unsupported(void)
{
	return -FI_ENOSYS;
}

int complain_of(const char *text, int error)
{
	FI_WARN(&provider, FI_LOG_CORE, "%s\n", text);
	return error;
}

int complain(int error)
{
	return complain_of(adv_last_error(), error);
}

bool lanes_wanted(void)
{
	int wanted = 1;

	fi_param_get_bool(&provider, "lanes", &wanted);
	return wanted;
}

static int fabric_close(struct fid *fid)
{
	struct fabric *fabric = container_of(fid, struct fabric, fid.fid);

	if (fabric->users)
		return -FI_EBUSY;
	free(fabric);
	return 0;
}

int fabric_open(UNUSED struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context)
{
	static struct fi_ops fid_ops = FID_OPS(fabric_close, UNSUPPORTED, UNSUPPORTED);
	static struct fi_ops_fabric ops = {
		.size = sizeof(ops),
		.domain = domain_open,
		.passive_ep = UNSUPPORTED,
		.eq_open = eq_open,
		.wait_open = UNSUPPORTED,
		.trywait = try_wait,
		.domain2 = UNSUPPORTED,
	};
	struct fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fid_ops };
	fabric->fid.ops = &ops;
	*fid = &fabric->fid;
	return 0;
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

/* libfabric passes over a provider that is older than the program, so take the library's age. */
struct fi_provider *fi_prov_ini(void)
{
	provider.fi_version = fi_version();
	fi_param_define(&provider, "lanes", FI_PARAM_BOOL,
			"Move more than 64 KiB through RC queue pairs (default: yes)");
	return &provider;
}
