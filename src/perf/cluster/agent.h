/* The far end of a cluster's run. It lasts until its standard input ends. */
#pragma once
#include <stdint.h>

/* Its server takes `port` if that is free, and else any. */
int cluster_run_agent(uint16_t port);
