#include "agent/features.h"

const struct feature *const all_features[] = { &cupti_feature, NULL };
