/*
 * Watches and disturbs the calls that the engine makes to a device, by way of the context's table
 * of operations. It stands in for what a healthy device never does.
 */
#pragma once
#include "rig.h"

struct spy {
	uint32_t send_calls, sends, signalled, inlined;
	uint32_t receive_calls, receives;
	uint32_t arms;
	uint32_t polls, largest_poll;

	uint32_t refuse_sends_after; /* if not 0, accept this many more and then refuse */
	bool refuse_receives;
	bool break_polls;
	unsigned int extra_wc_flags, vendor_err;
	void (*before_arming)(void);
	void (*after_empty_poll)(void);
};

extern struct spy spy;

/* Starts on the rig's device, with all counts zero. It ends when that device is closed. */
void spy_start(void);
