/* Chrome's JSON trace format, as other tools and ebprof itself write it. */
#pragma once

#include "importers/importer.h"

extern const struct importer chrome_importer;
