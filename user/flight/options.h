/* What the user asked of the flight recorder. */
#pragma once

#include "base/vec.h"

struct flight_options {
	uint64_t length; /* of the window; 0 for an ordinary recording */
	string_list triggers;
	uint32_t max_saves;
};
