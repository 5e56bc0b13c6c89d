/* What ebprof tells the feature. */
#pragma once

#include <stdbool.h>

struct python_calls_settings {
	bool window_is_open;
};
