#pragma once
#include "common/options.h"
