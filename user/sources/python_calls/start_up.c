#include "sources/python_calls/start_up.h"

#include <string.h>
#include <zlib.h>

#include "base/embed.h"
#include "base/vec.h"

#define MODULE "sitecustomize.py"
#define ZIP_FILE 0x04034b50
#define ZIP_LISTING 0x02014b50
#define ZIP_END 0x06054b50
#define ZIP_VERSION 10
#define FIRST_OF_1980 0x21
/* Pythons before 3.8 pass over a zip with a comment, so none meets syntax that it does not know. */
#define COMMENT "ebprof --python-calls"

EMBED(start_up_module, "sitecustomize.py");

static void put_number(byte_list *zip, uint64_t number, int size)
{
	for (; size--; number >>= 8)
		vec_push(zip, (uint8_t)number);
}

static void put_bytes(byte_list *zip, const char *bytes, size_t size)
{
	while (size--)
		vec_push(zip, *bytes++);
}

/* What the file's header and its entry in the listing share. It is stored as it is. */
static void put_description(byte_list *zip, size_t size)
{
	put_number(zip, ZIP_VERSION, 2);
	put_number(zip, 0, 6); /* flags, method and time of day */
	put_number(zip, FIRST_OF_1980, 2);
	put_number(zip, crc32(0, (const Bytef *)start_up_module, size), 4);
	put_number(zip, size, 4);
	put_number(zip, size, 4);
	put_number(zip, strlen(MODULE), 2);
	put_number(zip, 0, 2);
}

/* Python takes a zip for a folder, and one file is easier to offer and to remove. */
static byte_list make_zip(void)
{
	size_t size = (uintptr_t)start_up_module_end - (uintptr_t)start_up_module;
	byte_list zip = { 0 };

	put_number(&zip, ZIP_FILE, 4);
	put_description(&zip, size);
	put_bytes(&zip, MODULE, strlen(MODULE));
	put_bytes(&zip, start_up_module, size);

	size_t listing = zip.count;

	put_number(&zip, ZIP_LISTING, 4);
	put_number(&zip, ZIP_VERSION, 2);
	put_description(&zip, size);
	put_number(&zip, 0, 14); /* comment, disk, attributes, and where the file is */
	put_bytes(&zip, MODULE, strlen(MODULE));

	size_t listing_size = zip.count - listing;

	put_number(&zip, ZIP_END, 8);
	put_number(&zip, 1, 2);
	put_number(&zip, 1, 2);
	put_number(&zip, listing_size, 4);
	put_number(&zip, listing, 4);
	put_number(&zip, strlen(COMMENT), 2);
	put_bytes(&zip, COMMENT, strlen(COMMENT));
	return zip;
}

char *start_up_offer(struct offer *offer)
{
	byte_list zip = make_zip();
	struct offered file = { "PYTHONPATH", "ebprof-python-", "", ".zip", zip.items, zip.count };
	const char *own = getenv(file.variable) ?: "";
	struct error ignored;
	int failure = offer_make(offer, &file, &ignored);

	vec_free(&zip);
	return failure ? NULL : xasprintf("%s%s%s", offer->variable, *own ? ":" : "", own);
}
