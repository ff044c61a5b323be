/* The end of the progress thread. */
#pragma once
#include "device/core/progress.h"

/* Without the node's lock. */
void progress_stop(void);
/* Closes the descriptors of a thread that has stopped, or that a fork left behind. */
void progress_forget(void);
