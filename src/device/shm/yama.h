/* Where Yama restricts ptrace, a peer's cross-memory calls need this process's leave. */
#pragma once
#include "base/util.h"
#include "device/core/atomic.h"

extern _Atomic bool program_has_set_ptracer;

/* Under the node's lock, whenever a peer has come or gone. Yama takes one process, or all. */
void yama_admit_peer(void);
