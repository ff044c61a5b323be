/* Protection domains and XRC domains. */
#include "device/verbs/pd.h"

#include "device/core/profile.h"
#include "device/core/refusal.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void count_uses(const struct pd *pd, int change)
{
	if (pd->protection)
		pd->protection->users += (uint32_t)change;
	else
		to_context(pd->ibv.context)->pd_count += (uint32_t)change;
	if (pd->td)
		pd->td->users += (uint32_t)change;
}

static struct ibv_pd *make_pd(struct ibv_context *context, struct pd *protection, struct td *td)
{
	static uint32_t last_handle;
	struct pd *pd = malloc(sizeof(*pd));

	if (!pd)
		return NULL;
	node_lock();

	uint32_t handle = protection ? protection->handle : ++last_handle;
	bool is_full = !protection && to_context(context)->pd_count == MAX_PD;

	*pd = (struct pd){ { context, handle }, handle, 0, protection, td };
	count_uses(pd, !is_full);
	node_unlock();
	if (!is_full)
		return &pd->ibv;
	free(pd);
	return null_failure(shortage(ENOMEM, "the context has max_pd PDs, %u", MAX_PD));
}

struct ibv_pd *pd_alloc(struct ibv_context *context)
{
	return make_pd(context, NULL, NULL);
}

/* The device's queues lie in memory that peers map, so a program's allocator is never asked. */
struct ibv_pd *pd_alloc_parent(struct ibv_context *context,
			       struct ibv_parent_domain_init_attr *attr)
{
	if (attr->comp_mask & ~(uint32_t)(IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
					  IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT))
		return null_failure(EOPNOTSUPP);
	if (!attr->pd || attr->pd->context != context || (attr->td && attr->td->context != context))
		return null_failure(refusal(EINVAL, "pd is not given, or pd or td was made in "
						    "another ibv_context"));
	return make_pd(context, to_pd(attr->pd),
		       attr->td ? container_of(attr->td, struct td, ibv) : NULL);
}

static bool in_use(const uint32_t *users)
{
	node_lock();

	bool used = *users;

	node_unlock();
	return used;
}

int pd_dealloc(struct ibv_pd *ibv)
{
	struct pd *pd = to_pd(ibv);

	if (ibv->handle != pd->handle)
		return failure(refuse_handle(ibv->handle));
	if (in_use(&pd->users))
		return failure(refusal(EBUSY,
				       "the PD still has memory regions, windows, QPs, SRQs, "
				       "address handles or parent domains; destroy them first"));
	node_lock();
	count_uses(pd, -1);
	node_unlock();
	free(pd);
	return 0;
}

struct ibv_td *td_alloc(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct td *td = attr->comp_mask ? null_failure(EOPNOTSUPP) : calloc(1, sizeof(*td));

	if (!td)
		return NULL;
	td->ibv.context = context;
	return &td->ibv;
}

int td_dealloc(struct ibv_td *ibv)
{
	struct td *td = container_of(ibv, struct td, ibv);

	if (in_use(&td->users))
		return failure(refusal(EBUSY, "parent domains still have it; free them first"));
	free(td);
	return 0;
}

/*
 * A domain exists while some process holds it. Each holder has a read lock on one byte far past
 * the file's end, through a description of its own, so the kernel counts them and forgets the dead.
 */
static int hold_domain(struct xrcd *xrcd, int fd, int oflags)
{
	struct flock mark = { .l_type = F_RDLCK, .l_start = INT64_MAX - 0xadb, .l_len = 1 };
	struct flock others = mark;
	struct stat file;
	char path[48];

	if (fstat(fd, &file))
		return errno;
	xrcd->domain = (struct xrc_domain){ file.st_dev, file.st_ino };
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", fd);
	xrcd->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	others.l_type = F_WRLCK;
	if (xrcd->fd < 0 || fcntl(xrcd->fd, F_OFD_GETLK, &others))
		return oflags == O_CREAT ? 0 : errno; /* which needs no answer */
	if (others.l_type == F_UNLCK && !(oflags & O_CREAT))
		return shortage(EAGAIN, "the file has no domain yet, and oflags lacks O_CREAT");
	if (others.l_type != F_UNLCK && (oflags & O_EXCL))
		return shortage(EINVAL, "the file has a domain already, and oflags has O_EXCL");
	return fcntl(xrcd->fd, F_OFD_SETLK, &mark) ? errno : 0;
}

struct ibv_xrcd *xrcd_open(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	const uint32_t needed = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;

	if (attr->comp_mask & ~needed || card_lacks(CARD_XRC))
		return null_failure(EOPNOTSUPP);
	if (attr->comp_mask != needed || (attr->fd == -1 && !(attr->oflags & O_CREAT)))
		return null_failure(refusal(
			EINVAL,
			"comp_mask must have both FD and OFLAGS, and an fd of -1 needs O_CREAT"));

	struct xrcd *xrcd = malloc(sizeof(*xrcd));

	if (!xrcd)
		return NULL;
	node_lock();
	*xrcd = (struct xrcd){ { context }, { UINT64_MAX, node_random() }, .fd = -1 };
	node_unlock();

	int error =
		attr->fd == -1 ? 0 : hold_domain(xrcd, attr->fd, attr->oflags & (O_CREAT | O_EXCL));

	if (error) {
		xrcd_close(&xrcd->ibv);
		return null_failure(error);
	}
	return &xrcd->ibv;
}

int xrcd_close(struct ibv_xrcd *ibv)
{
	struct xrcd *xrcd = to_xrcd(ibv);

	if (in_use(&xrcd->users))
		return failure(
			refusal(EBUSY, "the domain still has QPs or SRQs; destroy them first"));
	if (xrcd->fd >= 0)
		close(xrcd->fd);
	free(xrcd);
	return 0;
}
