#include "analysis/sections.h"
#include "timeline/vocabulary.h"

static const struct section_table tables[] = { { TABLE_GPUS, "busy_share", true }, { 0 } };

static void print(const struct page *page)
{
}

const struct section gpu_work_section = { tables, print };
