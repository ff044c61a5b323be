/* The verbs that can fail, and the names of errors. */
#include "base/verb_names.h"

#include <errno.h>
#include <string.h>

#define MAKES(from, object) FAILS_WITH_NULL, ENOMEM, OBJECT_##from, OBJECT_##object, 0
#define ENDS(object) FAILS_WITH_ERRNO, EIO, OBJECT_##object, OBJECT_NONE, VERB_ENDS
#define USES(object, error) FAILS_WITH_ERRNO, error, OBJECT_##object, OBJECT_NONE, 0
#define ASKS(object, failure) failure, EIO, OBJECT_##object, OBJECT_NONE, VERB_ASKS

const struct verb verbs[VERB_COUNT] = {
	[VERB_GET_DEVICE_LIST] = { "ibv_get_device_list", "", MAKES(NONE, NONE) },
	[VERB_OPEN_DEVICE] = { "ibv_open_device", "", MAKES(NONE, CONTEXT) },
	[VERB_CLOSE_DEVICE] = { "ibv_close_device", "", FAILS_WITH_MINUS_ONE, EIO, OBJECT_CONTEXT,
				OBJECT_NONE, VERB_ENDS },
	[VERB_GET_ASYNC_EVENT] = { "ibv_get_async_event", "", FAILS_WITH_MINUS_ONE, EIO,
				   OBJECT_NONE, OBJECT_NONE, VERB_ASKS | VERB_SPINS },
	[VERB_QUERY_DEVICE] = { "ibv_query_device", "", USES(CONTEXT, EIO) },
	[VERB_QUERY_PORT] = { "ibv_query_port", "", USES(CONTEXT, EIO) },
	[VERB_QUERY_GID] = { "ibv_query_gid", "", ASKS(CONTEXT, FAILS_WITH_MINUS_ONE) },
	[VERB_QUERY_GID_EX] = { "ibv_query_gid_ex", " _ibv_query_gid_ex ",
				ASKS(CONTEXT, FAILS_WITH_ERRNO) },
	[VERB_QUERY_GID_TABLE] = { "ibv_query_gid_table", " _ibv_query_gid_table ",
				   ASKS(CONTEXT, FAILS_NEGATED) },
	[VERB_QUERY_PKEY] = { "ibv_query_pkey", "", ASKS(CONTEXT, FAILS_WITH_MINUS_ONE) },
	[VERB_ALLOC_PD] = { "ibv_alloc_pd", "", MAKES(CONTEXT, PD) },
	[VERB_DEALLOC_PD] = { "ibv_dealloc_pd", "", ENDS(PD) },
	[VERB_OPEN_XRCD] = { "ibv_open_xrcd", "", MAKES(CONTEXT, XRCD) },
	[VERB_CLOSE_XRCD] = { "ibv_close_xrcd", "", ENDS(XRCD) },
	[VERB_REG_MR] = { "ibv_reg_mr",
			  " ibv_reg_mr_iova ibv_reg_mr_iova2 ibv_reg_mr_ex ibv_reg_buf_mr ",
			  MAKES(PD, MR) },
	[VERB_REREG_MR] = { "ibv_rereg_mr", "", FAILS_WITH_MINUS_ONE, ENOMEM, OBJECT_MR,
			    OBJECT_NONE, 0 },
	[VERB_DEREG_MR] = { "ibv_dereg_mr", "", ENDS(MR) },
	[VERB_ALLOC_MW] = { "ibv_alloc_mw", "", MAKES(PD, MW) },
	[VERB_BIND_MW] = { "ibv_bind_mw", "", USES(QP, ENOMEM) },
	[VERB_DEALLOC_MW] = { "ibv_dealloc_mw", "", ENDS(MW) },
	[VERB_CREATE_COMP_CHANNEL] = { "ibv_create_comp_channel", "", MAKES(CONTEXT, CHANNEL) },
	[VERB_DESTROY_COMP_CHANNEL] = { "ibv_destroy_comp_channel", "", ENDS(CHANNEL) },
	[VERB_GET_CQ_EVENT] = { "ibv_get_cq_event", "", FAILS_WITH_MINUS_ONE, EIO, OBJECT_CHANNEL,
				OBJECT_NONE, VERB_ASKS | VERB_SPINS },
	[VERB_CREATE_CQ] = { "ibv_create_cq", "", MAKES(CONTEXT, CQ) },
	[VERB_RESIZE_CQ] = { "ibv_resize_cq", "", USES(CQ, ENOMEM) },
	[VERB_REQ_NOTIFY_CQ] = { "ibv_req_notify_cq", "", FAILS_WITH_ERRNO, EIO, OBJECT_CQ,
				 OBJECT_NONE, VERB_SPINS },
	[VERB_POLL_CQ] = { "ibv_poll_cq", "", FAILS_NEGATED, EIO, OBJECT_CQ, OBJECT_NONE,
			   VERB_SPINS },
	[VERB_DESTROY_CQ] = { "ibv_destroy_cq", "", ENDS(CQ) },
	[VERB_CREATE_SRQ] = { "ibv_create_srq", "", MAKES(NONE, SRQ) },
	[VERB_MODIFY_SRQ] = { "ibv_modify_srq", "", USES(SRQ, EINVAL) },
	[VERB_QUERY_SRQ] = { "ibv_query_srq", "", USES(SRQ, EIO) },
	[VERB_POST_SRQ_RECV] = { "ibv_post_srq_recv", "", USES(SRQ, ENOMEM) },
	[VERB_DESTROY_SRQ] = { "ibv_destroy_srq", "", ENDS(SRQ) },
	[VERB_CREATE_QP] = { "ibv_create_qp", "", MAKES(NONE, QP) },
	[VERB_MODIFY_QP] = { "ibv_modify_qp", "", USES(QP, EINVAL) },
	[VERB_QUERY_QP] = { "ibv_query_qp", "", USES(QP, EIO) },
	[VERB_POST_SEND] = { "ibv_post_send", "", USES(QP, ENOMEM) },
	[VERB_POST_RECV] = { "ibv_post_recv", "", USES(QP, ENOMEM) },
	[VERB_ATTACH_MCAST] = { "ibv_attach_mcast", "", USES(QP, ENOMEM) },
	[VERB_DETACH_MCAST] = { "ibv_detach_mcast", "", USES(QP, EINVAL) },
	[VERB_DESTROY_QP] = { "ibv_destroy_qp", "", ENDS(QP) },
	[VERB_CREATE_AH] = { "ibv_create_ah", " ibv_create_ah_from_wc ", MAKES(PD, AH) },
	[VERB_DESTROY_AH] = { "ibv_destroy_ah", "", ENDS(AH) },
};

enum verb_id verb_find(const char *function)
{
	size_t length = strlen(function);
	enum verb_id id = 0;

	for (; id < VERB_COUNT && strcmp(verbs[id].name, function) != 0; id++)
		for (const char *at = verbs[id].variants; (at = strstr(at, function)); at++)
			if (at[-1] == ' ' && at[length] == ' ')
				return id;
	return id;
}

const char *const status_names[STATUS_COUNT] = {
	"SUCCESS",	    "LOC_LEN_ERR",	 "LOC_QP_OP_ERR",     "LOC_EEC_OP_ERR",
	"LOC_PROT_ERR",	    "WR_FLUSH_ERR",	 "MW_BIND_ERR",	      "BAD_RESP_ERR",
	"LOC_ACCESS_ERR",   "REM_INV_REQ_ERR",	 "REM_ACCESS_ERR",    "REM_OP_ERR",
	"RETRY_EXC_ERR",    "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR",  "REM_INV_RD_REQ_ERR",
	"REM_ABORT_ERR",    "INV_EECN_ERR",	 "INV_EEC_STATE_ERR", "FATAL_ERR",
	"RESP_TIMEOUT_ERR", "GENERAL_ERR",
};

const char *error_name(int error)
{
#define NAMED(error) [error] = #error
	static const char *const names[ERROR_COUNT] = {
		NAMED(EPERM),	   NAMED(ENOENT),    NAMED(EINTR),	 NAMED(EIO),
		NAMED(EBADF),	   NAMED(EAGAIN),    NAMED(ENOMEM),	 NAMED(EACCES),
		NAMED(EFAULT),	   NAMED(EBUSY),     NAMED(ENODEV),	 NAMED(EINVAL),
		NAMED(ENFILE),	   NAMED(EMFILE),    NAMED(ENOSPC),	 NAMED(ENOSYS),
		NAMED(ENODATA),	   NAMED(EOVERFLOW), NAMED(EUSERS),	 NAMED(EOPNOTSUPP),
		NAMED(EADDRINUSE), NAMED(ETIMEDOUT), NAMED(ENETUNREACH), NAMED(EHOSTUNREACH),
	};
#undef NAMED

	return error > 0 && error < ERROR_COUNT ? names[error] : NULL;
}
