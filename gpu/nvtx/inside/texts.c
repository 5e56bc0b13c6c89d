#include "gpu/nvtx/inside/texts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "bpf/user_text.h"

#define BUCKETS 4096
/* A program may go on registering new names long after ebprof has gone. */
#define MOST_BYTES (16 << 20)
#define LONGEST (USER_TEXT_LIMIT + 1) /* one more than is recorded, to show that it was cut */

struct entry {
	struct entry *next;
	const char *name; /* of a category */
	size_t size;
	char key[];
};

static struct entry *buckets[BUCKETS];
static size_t bytes_kept;

static struct entry **bucket_of(const char *key, size_t size)
{
	uint32_t hash = 0;

	for (size_t i = 0; i < size; i++)
		hash = hash * 31 + (uint8_t)key[i];
	return &buckets[hash % BUCKETS];
}

static struct entry *find(struct entry *entry, const void *key, size_t size)
{
	while (entry && (entry->size != size || memcmp(entry->key, key, size) != 0))
		entry = entry->next;
	return entry;
}

static struct entry *new_entry(const void *key, size_t size)
{
	size_t bytes = sizeof(struct entry) + size + 1;
	int saved = errno;

	if (__atomic_add_fetch(&bytes_kept, bytes, __ATOMIC_RELAXED) > MOST_BYTES)
		return NULL;

	struct entry *entry = calloc(1, bytes);

	if (entry)
		memcpy(entry->key, key, entry->size = size);
	errno = saved;
	return entry;
}

static struct entry *find_or_add(const void *key, size_t size)
{
	struct entry **bucket = bucket_of(key, size), *added = NULL, *found;
	struct entry *head = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);

	while (!(found = find(head, key, size))) {
		if (!added && !(added = new_entry(key, size)))
			return NULL;
		added->next = head;
		if (__atomic_compare_exchange_n(bucket, &head, added, false, __ATOMIC_RELEASE,
						__ATOMIC_ACQUIRE))
			return added;
	}
	free(added);
	return found;
}

const char *texts_keep(const char *text)
{
	const struct entry *entry = text ? find_or_add(text, strnlen(text, LONGEST)) : NULL;

	return entry ? entry->key : NULL;
}

const char *texts_keep_wide(const wchar_t *text)
{
	char bytes[LONGEST + UTF8_LONGEST + 1];
	size_t length = 0;

	if (!text)
		return NULL;
	while (*text && length < LONGEST)
		length += utf8_encode((uint32_t)*text++, bytes + length);
	bytes[length] = '\0';
	return texts_keep(bytes);
}

/* Its zero bytes keep it apart from any text. */
struct category_key {
	const char *domain;
	uint64_t category;
};

void texts_name_category(const char *domain, uint32_t category, const char *kept_name)
{
	struct category_key key = { domain, category };
	struct entry *entry = find_or_add(&key, sizeof(key));

	if (entry)
		__atomic_store_n(&entry->name, kept_name, __ATOMIC_RELEASE);
}

const char *texts_category(const char *domain, uint32_t category)
{
	char key[sizeof(struct category_key)];

	memcpy(key, &(struct category_key){ domain, category }, sizeof(key));

	struct entry **bucket = bucket_of(key, sizeof(key));
	struct entry *entry = find(__atomic_load_n(bucket, __ATOMIC_ACQUIRE), key, sizeof(key));

	return entry ? __atomic_load_n(&entry->name, __ATOMIC_ACQUIRE) : NULL;
}
