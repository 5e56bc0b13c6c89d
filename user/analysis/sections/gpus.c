#include "analysis/sections.h"
#include "timeline/vocabulary.h"

static const struct section_table tables[] = { { TABLE_GPUS, "address name uuid", true }, { 0 } };

static void print(const struct page *page)
{
}

const struct section gpus_section = { tables, print };
