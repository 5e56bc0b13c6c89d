/*
 * Changes an XSpace at random, reads it, and merges it with what it was. Then the same for the
 * records of a merged capture. The sanitizers watch.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "capture/format.h"
#include "importers/merged_plan.h"
#include "tests/unit/mutated.h"

#define ROUNDS 600
#define ROOM MIB

struct file {
	int fd;
	char path[32];
};

static struct file file_new(void)
{
	struct file file = { memfd_create("input", 0) };

	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}

static void file_set(const struct file *file, const void *bytes, size_t size)
{
	assert_int_equal(ftruncate(file->fd, 0) ?: pwrite(file->fd, bytes, size, 0), size);
	assert_int_equal(lseek(file->fd, 0, SEEK_SET), 0);
}

static bool opens(const char *path, FILE *sink)
{
	struct timeline *timeline;
	struct error error;

	if (import_path(path, &(struct import_options){ 0 }, &timeline, &error))
		return false;
	assert_inside_window(timeline);
	write_everything(timeline, sink);
	timeline_free(timeline);
	return true;
}

/* A capture stands for its export. */
static size_t read_xspace(const char *path, uint8_t *bytes)
{
	bool is_capture = strstr(path, ".ebprof");
	int fd = is_capture ? memfd_create("export", 0) : open(path, O_RDONLY);
	export_formats xspace = export_format_of_name(".pb");
	struct export_target target = { .stream = fd, .name = "-" };
	struct timeline *timeline;
	struct error error;

	if (is_capture) {
		assert_int_equal(
			import_path(path, &(struct import_options){ 0 }, &timeline, &error), 0);
		assert_int_equal(export_to_target(timeline, &target, &xspace, &error), 0);
		timeline_free(timeline);
	}

	ssize_t size = io_read_at(fd, bytes, ROOM, 0);

	assert_in_range(size, 1, ROOM - 1);
	close(fd);
	return size;
}

/* A changed bit mostly leaves the lengths right, and so reaches what the fields mean. */
static size_t mutate(uint8_t *bytes, size_t size, uint64_t seed)
{
	for (uint64_t n = 1 + random_below(&seed, 4); n--;)
		bytes[random_below(&seed, size)] ^= 1 << random_below(&seed, 7);
	if (!random_below(&seed, 8))
		bytes[random_below(&seed, size)] = (uint8_t)random_below(&seed, 256);
	return random_below(&seed, 8) ? size : random_below(&seed, size);
}

static void merge_into(const struct file *merged, const char *first, const char *second)
{
	struct merge_input inputs[] = { { first }, { second } };
	struct merge_plan *plan;
	struct error error;

	file_set(merged, "", 0);
	assert_int_equal(merge_plan_open(inputs, ARRAY_SIZE(inputs), &plan, &error), 0);
	assert_int_equal(merge_plan_align(plan, &error), 0);
	assert_int_equal(merge_plan_write(plan, merged->fd, "merged", &error), 0);
	merge_plan_free(plan);
}

static void nothing_in_an_xspace_breaks_a_reader_or_a_merge(void **state)
{
	uint8_t *sample = xcalloc(1, ROOM), *bytes = xcalloc(1, ROOM);
	size_t size = read_xspace(*state, sample);
	struct file changed = file_new(), merged = file_new();
	FILE *sink = fopen("/dev/null", "w");
	unsigned opened = 0;

	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		file_set(&changed, bytes, mutate(memcpy(bytes, sample, size), size, seed));
		if (!opens(changed.path, sink) || opened++ % 4)
			continue;
		merge_into(&merged, *state, changed.path);
		assert_true(opens(merged.path, sink));
	}
	assert_true(opened > ROUNDS / 5);
	fclose(sink);
	close(changed.fd);
	close(merged.fd);
	free(sample);
	free(bytes);
}

/* The start of each chunk is where a part's fields and a piece's place are. */
static void nothing_in_a_merges_records_breaks_a_reader(void **state)
{
	uint8_t *sample = xcalloc(1, ROOM), *bytes = xcalloc(1, ROOM);
	int fd = open("tests/data/format-1-merged.ebprof", O_RDONLY);
	size_t size = io_read_at(fd, sample, ROOM, 0);
	struct file changed = file_new();
	FILE *sink = fopen("/dev/null", "w");
	unsigned opened = 0;

	for (uint64_t round = 0, seed = 1; round < ROUNDS / 2; round++) {
		memcpy(bytes, sample, size);
		for (size_t at = sizeof(struct capture_header); at < size;) {
			struct chunk_header *chunk = (void *)(bytes + at);
			uint8_t *frames = (uint8_t *)(chunk + 1);

			if (!random_below(&seed, 3))
				frames[random_below(&seed,
						    chunk->size < 200 ? chunk->size : 200)] ^=
					1 << random_below(&seed, 8);
			chunk->checksum = chunk_checksum(chunk, frames);
			at += sizeof(*chunk) + chunk->size;
		}
		file_set(&changed, bytes, size);
		opened += opens(changed.path, sink);
	}
	assert_true(opened > ROUNDS / 8);
	fclose(sink);
	close(changed.fd);
	close(fd);
	free(sample);
	free(bytes);
}

#define ON(file)                                                       \
	{                                                              \
		file, nothing_in_an_xspace_breaks_a_reader_or_a_merge, \
			.initial_state = "tests/data/" file            \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON("made-up.xplane.pb"),
		ON("format-1.ebprof"),
		ON("format-1-gpu-work.ebprof"),
		cmocka_unit_test(nothing_in_a_merges_records_breaks_a_reader),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
