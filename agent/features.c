#include "agent/features.h"

const struct feature *const all_features[] = { &cupti_feature,
					       &gpu_counters_feature,
					       &python_calls_feature,
					       &traceme_feature,
					       &usd_feature,
					       &pytorch_feature,
					       NULL };
