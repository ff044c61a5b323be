/* Naming the peer that may copy to and from this process. */
#include "device/shm/yama.h"

#include "base/settings.h"
#include "device/shm/peer.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

_Atomic bool program_has_set_ptracer;

void yama_admit_peer(void)
{
	unsigned long admitted = 0;
	int error = errno;

	for_each_peer(peer)
		if (!admitted && peer->same_pids)
			admitted = (unsigned long)peer->tables->pid;
	if (setting_is(SETTING_PTRACER, "any"))
		admitted = PR_SET_PTRACER_ANY;
	if (!load_relaxed(&program_has_set_ptracer) && !setting_is(SETTING_PTRACER, "none"))
		syscall(SYS_prctl, PR_SET_PTRACER, admitted, 0, 0, 0);
	errno = error;
}
