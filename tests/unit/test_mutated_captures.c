/*
 * A target controls what is in its records, checksums and all. This changes a real capture at
 * random, and the sanitizers watch every decoder, the report and each exporter read it.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "capture/format.h"
#include "importers/import.h"
#include "tests/unit/mutated.h"

#define ROUNDS 1500

static void mutate(uint8_t *file, size_t size, uint64_t seed)
{
	for (size_t at = sizeof(struct capture_header); at < size;) {
		struct chunk_header *chunk = (void *)(file + at);
		uint8_t *frames = (uint8_t *)(chunk + 1);

		for (uint64_t n = random_below(&seed, 2 + chunk->size / 256); n--;) {
			size_t place = random_below(&seed, chunk->size);

			if (random_below(&seed, 4))
				frames[place] = (uint8_t)random_below(&seed, 256);
			else
				memset(frames + place / 8 * 8, random_below(&seed, 2) ? 0xff : 0,
				       8);
		}
		chunk->checksum = chunk_checksum(chunk, frames);
		at += sizeof(*chunk) + chunk->size;
	}
}

static void nothing_in_a_record_breaks_a_reader(void **state)
{
	uint8_t *sample = xcalloc(1, MIB), *changed = xcalloc(1, MIB);
	int original = open(*state, O_RDONLY), fd = memfd_create("capture", 0);
	ssize_t size = io_read_at(original, sample, MIB, 0);
	FILE *sink = fopen("/dev/null", "w");
	unsigned opened = 0;

	assert_in_range(size, 1, MIB - 1);
	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		struct timeline *timeline;
		struct error error;

		mutate(memcpy(changed, sample, size), size, seed);
		assert_int_equal(pwrite(fd, changed, size, 0), size);
		if (import_capture(fd, "changed", -1, &(struct import_options){ 0 }, &timeline,
				   &error))
			continue;
		opened++;
		assert_inside_window(timeline);
		write_everything(timeline, sink);
		timeline_free(timeline);
	}
	assert_true(opened > ROUNDS / 4);
	fclose(sink);
	close(fd);
	close(original);
	free(changed);
	free(sample);
}

#define TEST_OF(name)                                                 \
	{                                                             \
		name, nothing_in_a_record_breaks_a_reader,            \
			.initial_state = "tests/data/" name ".ebprof" \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST_OF("format-1"),
		TEST_OF("format-1-host"),
		TEST_OF("format-1-identity"),
		TEST_OF("format-1-hang"),
		TEST_OF("format-1-flight"),
		TEST_OF("format-1-gpu-counters"),
		TEST_OF("format-1-calls"),
		TEST_OF("format-1-python"),
		TEST_OF("format-1-python-calls"),
		TEST_OF("format-1-gpu-work"),
		TEST_OF("format-1-nvml"),
		TEST_OF("format-1-samples"),
		TEST_OF("format-1-onnxruntime"),
		TEST_OF("format-1-usd"),
		TEST_OF("format-1-traceme"),
		TEST_OF("format-1-pytorch"),
		TEST_OF("format-1-plugins"),
		TEST_OF("format-1-mpi"),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
