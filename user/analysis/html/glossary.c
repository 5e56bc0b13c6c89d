#include "analysis/html/glossary.h"

#include <xxhash.h>

void glossary_init(struct glossary *glossary)
{
	*glossary = (struct glossary){ WRITER_IN_MEMORY, TABLE_OF(XXH128_hash_t, uint32_t), 1 };
	data_open(&glossary->entries, NULL, '[');
}

uint32_t glossary_keep(struct glossary *glossary, size_t *budget)
{
	struct writer *entries = &glossary->entries;
	const uint8_t *entry = entries->bytes + glossary->kept_until;
	size_t size = entries->used - glossary->kept_until, comma = *entry == ',';
	XXH128_hash_t hash = XXH3_128bits(entry + comma, size - comma);
	const uint32_t *known = table_get(&glossary->numbers, &hash);
	uint32_t number = (uint32_t)glossary->numbers.count;

	if (known || size > *budget) {
		entries->used = glossary->kept_until;
		return known ? *known : NOT_IN_GLOSSARY;
	}
	*budget -= size;
	glossary->kept_until = entries->used;
	*(uint32_t *)table_put(&glossary->numbers, &hash) = number;
	return number;
}

void glossary_finish(struct glossary *glossary, struct writer *out, const char *key)
{
	data_close(&glossary->entries, ']');
	data_take(out, key, &glossary->entries);
	table_free(&glossary->numbers);
}
