/* Changes Chrome JSON at random, while the sanitizers watch the importer and all that follows it.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "importers/import.h"
#include "tests/unit/mutated.h"

#define ROUNDS 400
#define ROOM MIB

struct text {
	char *bytes;
	size_t size;
};

struct piece {
	size_t at, length;
};

/* The next number or string that follows a key. Most changes to one leave valid JSON. */
static struct piece some_value(const struct text *text, uint64_t *seed)
{
	const char *key_end = strstr(text->bytes + random_below(seed, text->size), "\":");
	const char *value = key_end ? key_end + 2 + (key_end[2] == ' ') : text->bytes;
	size_t length =
		*value == '"' ? strcspn(value + 1, "\"") + 2 : strspn(value, "-.0123456789");
	size_t at = value - text->bytes;

	return (struct piece){ at, MIN(length, text->size - at) };
}

static void splice_in(struct text *text, struct piece old, const char *new, size_t length)
{
	char *at = text->bytes + old.at;

	memmove(at + length, at + old.length, text->size - old.at - old.length + 1);
	memcpy(at, new, length);
	text->size += length - old.length;
}

static void mutate(struct text *text, const struct text *sample, uint64_t seed)
{
	static const char *const values[] = {
		"0",
		"-1",
		"1e99999",
		"NaN",
		"-Infinity",
		"null",
		"true",
		"\"\"",
		"[[{}]]",
		"{}",
		"1e-9",
		"4294967296",
		"18446744073709551615",
		"2305843009213693.9",
		"-2305843009213693.9",
		"\"B\"",
		"\"E\"",
		"\"C\"",
		"\"i\"",
		"\"b\"",
		"\"e\"",
		"\"\\ud800\"",
		"\"\\u0000\xff\"",
		"\"GPU \"",
		"\" 0 state\"",
		"\"%s (lane 2)\"",
	};

	for (uint64_t n = 1 + random_below(&seed, 4 + sample->size / 200); n--;) {
		struct piece old = some_value(text, &seed), other = some_value(sample, &seed);
		const char *value = values[random_below(&seed, ARRAY_SIZE(values))];

		if (old.length && other.length && random_below(&seed, 2))
			splice_in(text, old, sample->bytes + other.at, other.length);
		else if (old.length)
			splice_in(text, old, value, strlen(value));
	}
	if (!random_below(&seed, 8))
		text->bytes[random_below(&seed, text->size)] = (char)random_below(&seed, 256);
	if (!random_below(&seed, 8))
		text->size = random_below(&seed, text->size);
}

/* A capture stands for its export. */
static struct text read_sample(const char *path)
{
	struct text sample = { xcalloc(1, ROOM) };
	int fd = strstr(path, ".json") ? open(path, O_RDONLY) : memfd_create("export", 0);
	export_formats chrome = export_format_of_name(".json");
	struct timeline *timeline;
	struct error error;

	if (!strstr(path, ".json")) {
		assert_int_equal(
			import_path(path, &(struct import_options){ 0 }, &timeline, &error), 0);
		assert_int_equal(
			export_to_target(timeline,
					 &(struct export_target){ .stream = fd, .name = "-" },
					 &chrome, &error),
			0);
		timeline_free(timeline);
	}
	sample.size = io_read_at(fd, sample.bytes, ROOM, 0);
	assert_in_range(sample.size, 1, ROOM / 4);
	close(fd);
	return sample;
}

static void nothing_in_a_trace_breaks_a_reader(void **state)
{
	struct text sample = read_sample(*state), changed = { xcalloc(1, ROOM) };
	int fd = memfd_create("trace", 0);
	FILE *sink = fopen("/dev/null", "w");
	/* The same work for each, whatever its size. */
	uint64_t rounds = MIN(ROUNDS, ROUNDS * 8 * KIB / sample.size), opened = 0;

	for (uint64_t seed = 0; seed < rounds; seed++) {
		struct timeline *timeline;
		struct error error;

		memcpy(changed.bytes, sample.bytes, sample.size + 1);
		changed.size = sample.size;
		mutate(&changed, &sample, seed);
		assert_int_equal(ftruncate(fd, 0) ?: pwrite(fd, changed.bytes, changed.size, 0),
				 changed.size);
		assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
		if (import_descriptor(fd, "changed_2026-03-01_12-30-45.json",
				      &(struct import_options){ 0 }, &timeline, &error))
			continue;
		opened++;
		assert_inside_window(timeline);
		write_everything(timeline, sink);
		timeline_free(timeline);
	}
	assert_true(opened > rounds / 2);
	fclose(sink);
	close(fd);
	free(changed.bytes);
	free(sample.bytes);
}

#define ON(file)                                                                              \
	{                                                                                     \
		file, nothing_in_a_trace_breaks_a_reader, .initial_state = "tests/data/" file \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON("made-up-plain.json"),       ON("made-up-pytorch.json"),
		ON("made-up-onnxruntime.json"), ON("made-up-xla.json"),
		ON("format-1.ebprof"),          ON("format-1-host.ebprof"),
		ON("format-1-gpu-work.ebprof"), ON("format-1-python.ebprof"),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
