/*
 * Exports a made-up timeline whose stacks are known exactly, and have awkward names.
 *
 *	synthetic_stacks FOLDER FORMATS [on|off|all|none [FUNCTIONS]]
 */
#include <stdio.h>

#include "base/units.h"
#include "exporters/export.h"
#include "timeline/stacks.h"
#include "timeline/vocabulary.h"

#define BASE 987654321098765ULL
#define PERIOD (10 * NS_PER_MS)
#define PID 100
#define WORKER 101

static struct timeline *timeline;
static uint64_t now = BASE;

static name_id text(const char *bytes)
{
	return timeline_intern(timeline, bytes);
}

static stack_id native(stack_id caller, const char *function, uint64_t address)
{
	return stack_push(timeline, caller,
			  &(struct stack_frame){ FRAME_NATIVE, text(function), text("/opt/trainer"),
						 text("00ff12ab34cd56ef"), .address = address });
}

static stack_id python(stack_id caller, const char *function, const char *file, uint32_t line)
{
	return stack_push(timeline, caller,
			  &(struct stack_frame){ FRAME_PYTHON, text(function), .file = text(file),
						 .line = line, .first_line = 3 });
}

static stack_id bare(stack_id caller, enum frame_kind kind, const char *function)
{
	return stack_push(timeline, caller, &(struct stack_frame){ kind, text(function) });
}

static void add(uint32_t tid, const char *name, stack_id stack, uint64_t weight, struct arg last)
{
	struct arg args[] = { { text(KEY_STACK), ARG_UINT, .u = stack },
			      last,
			      { text(KEY_WEIGHT_NS), ARG_UINT, .u = weight } };

	timeline_add(timeline, timeline_track(timeline, (struct track){ TRACK_SAMPLES, PID, tid }),
		     &(struct event){ .kind = EVENT_INSTANT,
				      .name = text(name),
				      .category = text(CAT_SAMPLE),
				      .start = now += PERIOD,
				      .args = args,
				      .arg_count = weight ? 3 : 2 });
}

static void run(uint32_t tid, stack_id stack, int count)
{
	while (count--)
		add(tid, SAMPLE_ON_CPU, stack, PERIOD,
		    (struct arg){ text(KEY_CPU), ARG_UINT, .u = 1 });
}

static void add_running(stack_id in_main, int functions)
{
	stack_id module = python(in_main, "<module>", "/src/train.py", 40);
	stack_id gap = bare(STACK_EMPTY, FRAME_GAP, "[truncated]");

	run(WORKER, native(gap, "a;b\nc\xff", 0x3000), 1);
	run(PID, native(in_main, "Box<int>::get", 0x2000), 4);
	run(PID, native(in_main, "Box<int>::get", 0x2004), 3);
	run(WORKER, bare(gap, FRAME_NATIVE, "jit 12"), 2);
	run(PID, python(module, "forward", "/src/model.py", 12), 5);
	run(PID, python(module, "forward", "/src/loss.py", 12), 1);
	run(PID, bare(native(in_main, "", 0x4abc), FRAME_KERNEL, "vfs_read"), 6);
	run(WORKER, STACK_EMPTY, 1);
	for (int i = 0; i < functions; i++) {
		char name[48];

		snprintf(name, sizeof(name), "f%llx", i * 0x9e3779b97f4a7c15ULL);
		run(PID, native(in_main, name, 0x10000 + i), 1);
	}
}

static void add_waiting(stack_id in_main)
{
	stack_id stack = bare(native(in_main, "lock", 0x5000), FRAME_KERNEL, "futex_wait");
	struct arg reason = arg_of_text(text(KEY_WAIT_REASON), "a mutex");

	add(PID, SAMPLE_AT_START, stack, 0, reason);
	add(PID, SAMPLE_OFF_CPU, stack, 300 * NS_PER_MS, reason);
	add(PID, SAMPLE_OFF_CPU, stack, 200 * NS_PER_MS, reason);
	add(WORKER, SAMPLE_AT_END, in_main, 0, reason);
}

static void add_rest(void)
{
	struct timeline_info *info = timeline_info(timeline);

	info->start = info->start_monotonic_ns = BASE;
	info->end = now + NS_PER_S;
	info->start_unix_ns = 1700000000 * NS_PER_S;
	timeline_process(timeline, PID)->name = text("trainer");
	timeline_thread(timeline, PID, PID)->name = text("trainer");
	timeline_thread(timeline, PID, WORKER)->name = text("# w;1");
	timeline_add_loss(timeline, "samples", now, 7);
	timeline_add(timeline, timeline_track(timeline, (struct track){ TRACK_THREAD, PID, PID }),
		     &(struct event){ .name = text("work"), .start = BASE, .duration = PERIOD });
	timeline_add(timeline,
		     timeline_track(timeline, (struct track){ TRACK_DEVICE, PID,
							      .name = text("0000:3b:00.0") }),
		     &(struct event){ .name = text("gemm"),
				      .category = text(CAT_KERNEL),
				      .start = BASE,
				      .duration = PERIOD });
}

int main(int argc, char **argv)
{
	const char *kinds = argc > 3 ? argv[3] : "all";
	bool all = strcmp(kinds, "all") == 0;
	struct folder *folder = NULL;
	export_formats formats;
	struct error error;

	timeline = timeline_new(-1);

	stack_id in_main = native(native(STACK_EMPTY, "_start", 0x1000), "main", 0x1100);

	if (all || strcmp(kinds, "on") == 0)
		add_running(in_main, argc > 4 ? (int)strtol(argv[4], NULL, 10) : 0);
	if (all || strcmp(kinds, "off") == 0)
		add_waiting(in_main);
	add_rest();

	int failure = export_parse_formats(argv[2], &formats, &error) ?: timeline_seal(timeline, &error) ?:
		folder_open(argv[1], &folder, &error) ?: export_to_folder(timeline, folder, &formats, stdout, &error);

	folder_close(folder);
	timeline_free(timeline);
	return failure ? error_report(&error) : 0;
}
