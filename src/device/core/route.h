#pragma once
#include "device/core/flow.h"

/*
 * Whether the routing table would send the flow out of another interface than its own, though that
 * has a route too: as with two interfaces in one subnet.
 */
bool route_bypasses_interface(const struct flow *flow);
